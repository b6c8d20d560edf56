"""`orkas agent`."""
