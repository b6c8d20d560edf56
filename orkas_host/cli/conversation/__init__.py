"""`orkas conversation`."""
