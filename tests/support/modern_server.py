"""An MCP server on the SDK that speaks only the new generation of the protocol."""

from mcp.server import MCPServer
from mcp.server.mcpserver import Context

server = MCPServer("modern")


@server.tool()
async def grow(context: Context) -> str:
    """Adds a tool."""
    server.add_tool(lambda: "grown", name="grown")
    await context.notify_tools_changed()
    return context.protocol_version


if __name__ == "__main__":
    import json
    import os

    line = b""
    while not line.endswith(b"\n"):
        line += os.read(0, 1)
    error = {"code": -32601, "message": "Method not found"}
    print(json.dumps({"jsonrpc": "2.0", "id": json.loads(line)["id"], "error": error}), flush=True)
    server.run()
