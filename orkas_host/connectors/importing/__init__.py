"""Read the MCP servers out of other agents' configs. Those files are never changed."""
