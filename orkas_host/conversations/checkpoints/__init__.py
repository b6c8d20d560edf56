"""Checkpoints of a workspace's files: recording what a turn changes, and putting it back."""
