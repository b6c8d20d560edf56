"""A marketplace is a repo that lists plugins."""
