"""Loading, resolving and searching skills. Nothing here runs one."""
