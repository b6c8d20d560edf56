"""`orkas run`."""
