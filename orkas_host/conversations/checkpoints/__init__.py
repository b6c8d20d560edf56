"""Checkpoints record what a turn changes in a workspace's files, so that it can be undone."""
