"""Starting another maker's agent in a run of its own."""
