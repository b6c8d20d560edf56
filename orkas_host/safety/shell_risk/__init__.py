"""What a shell command would do, read from its text alone. Start at `reading`."""
