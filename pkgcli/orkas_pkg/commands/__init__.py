"""Make a package's commands usable, through launchers, shims and a companion skill."""
