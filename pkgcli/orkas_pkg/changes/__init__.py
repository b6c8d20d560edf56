"""Plan a change to a package, get consent for it, and apply it."""
