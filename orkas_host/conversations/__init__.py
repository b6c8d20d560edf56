"""This package stores conversations on disk, each as one append-only log."""
