"""What each ecosystem declares in a tree, and how that is installed."""
