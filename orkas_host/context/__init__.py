"""What the model is given, and keeping that within its window."""
