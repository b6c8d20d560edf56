"""`orkas chat`."""
