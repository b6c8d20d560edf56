"""A project's manifest and lock file, and what it gives to the agents that work in it."""
