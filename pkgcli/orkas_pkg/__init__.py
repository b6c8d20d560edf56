"""The write side of packages, and the `orkas-pkg` command."""
