"""An MCP server on the SDK that speaks only the new generation of the protocol."""

from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Elicit, Resolve
from pydantic import BaseModel

server = MCPServer("modern")


@server.tool()
async def grow(context: Context) -> str:
    """Adds a tool."""
    server.add_tool(lambda: "grown", name="grown")
    await context.notify_tools_changed()
    return context.protocol_version


class Who(BaseModel):
    name: str


def ask_who() -> Elicit[Who]:
    return Elicit("Who is it?", Who)


@server.tool()
def greet(who: Annotated[Who, Resolve(ask_who)]) -> str:
    """Asks the user."""
    return f"{len(who.name)} letters"


if __name__ == "__main__":
    import json
    import os

    line = b""
    while not line.endswith(b"\n"):
        line += os.read(0, 1)
    error = {"code": -32601, "message": "Method not found"}
    print(json.dumps({"jsonrpc": "2.0", "id": json.loads(line)["id"], "error": error}), flush=True)
    server.run()
