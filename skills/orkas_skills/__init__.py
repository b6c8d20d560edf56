"""Load, resolve and read skills. Nothing here runs one."""
