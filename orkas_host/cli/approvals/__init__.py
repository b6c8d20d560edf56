"""`orkas approvals`."""
