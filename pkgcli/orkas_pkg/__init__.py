"""This package installs, updates and removes packages, and provides the `orkas-pkg` command."""
