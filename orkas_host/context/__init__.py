"""This package prepares what the model is given, and keeps it within the context window."""
