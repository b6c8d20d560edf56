"""The user's MCP servers: their configs, and talking to them."""
