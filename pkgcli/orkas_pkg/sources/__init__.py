"""Where packages come from. Each kind of source gives a `Snapshot`."""
