"""`orkas mcp`."""
