"""Conversations on disk: one append-only log each."""
