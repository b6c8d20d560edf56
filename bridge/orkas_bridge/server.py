"""The MCP server for one relay. The SDK serves both protocol generations."""

import json
from collections.abc import Callable
from typing import Any

from mcp import types
from mcp.server import Server

from orkas_bridge.calls import ToolCallHandler
from orkas_bridge.capabilities import Capabilities, ToolListing
from orkas_bridge.skills_extension import Context, SkillsExtension

MAX_INTRODUCTION = 10_000
"""Characters in the tool list and the instructions together, which an agent pays for in every request."""

_ENVELOPE = 500  # What JSON-RPC and the protocol wrap around those two.


def build_server(
    capabilities: Capabilities, calls: ToolCallHandler, version: str, hear_listing: Callable[[], object]
) -> Server[Any]:
    tools = [_tool(card) for card in capabilities.tools()]
    tools_size = len(json.dumps([tool.model_dump(by_alias=True, exclude_none=True) for tool in tools]))
    extension = SkillsExtension(capabilities)

    async def list_tools(_context: Context, _params: object) -> types.ListToolsResult:
        hear_listing()
        return types.ListToolsResult(tools=tools)

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        calls.protocol = context.protocol_version
        result = await calls.answer(params.name, params.arguments or {}, context.session.report_progress)
        return types.CallToolResult.model_validate(result)

    server = Server[Any](
        "orkas",
        version=version,
        instructions=capabilities.instructions(MAX_INTRODUCTION - _ENVELOPE - tools_size),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=extension.list_resources,
        on_read_resource=extension.read_resource,
    )
    server.middleware.clear()  # Its tracing costs each call, and nothing here collects it.
    extension.add_to(server)
    return server


def _tool(card: ToolListing) -> types.Tool:
    return types.Tool(
        name=card.name,
        description=card.description,
        input_schema=dict(card.schema),
        annotations=types.ToolAnnotations(read_only_hint=card.read_only),
    )
