"""`orkas skill`."""
