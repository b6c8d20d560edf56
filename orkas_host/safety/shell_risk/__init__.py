"""This package tells what a shell command would do, from its text alone. Start at `classify`."""
