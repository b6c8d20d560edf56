"""The `orkas` and `orkas-bridge` commands. They hold no rules."""
