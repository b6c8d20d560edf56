"""The read side of the package registry."""
