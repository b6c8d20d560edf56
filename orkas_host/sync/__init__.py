"""Encrypted sync of a user's own items between their machines, over a git remote."""
