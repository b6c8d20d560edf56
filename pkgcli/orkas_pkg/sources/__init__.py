"""Read a package from a git repo or a folder. Each kind of source gives a `Snapshot`."""
