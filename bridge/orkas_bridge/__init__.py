"""The MCP bridge: a relay on the agent's side, and an endpoint on the host's."""
