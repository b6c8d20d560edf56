"""Models behind the official SDKs, and moving from one that fails to the next."""
