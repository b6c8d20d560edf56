"""The per-user service: the Host behind a Unix socket."""
