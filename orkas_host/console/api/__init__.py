"""What each of the console's pages reads and does, as JSON."""
