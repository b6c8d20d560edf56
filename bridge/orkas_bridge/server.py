"""Builds the MCP server for one relay. The SDK serves both protocol generations."""

import json
from collections.abc import Callable
from typing import Any

from mcp import types
from mcp.server import Server

from orkas_bridge.calls import ToolCallHandler
from orkas_bridge.capabilities import Capabilities, ToolListing
from orkas_bridge.prompts import Prompts
from orkas_bridge.skills_extension import Context, SkillsExtension

MAX_INTRODUCTION = 10_000
"""This caps the characters of the tool list and instructions, which an agent pays for in every request."""

_ENVELOPE = 500  # What JSON-RPC and the protocol wrap around those two.


def build_server(
    capabilities: Capabilities, calls: ToolCallHandler, version: str, on_list_tools: Callable[[], object]
) -> Server[Any]:
    tools = [_as_mcp_tool(listing) for listing in capabilities.tools()]
    tools_size = len(json.dumps([tool.model_dump(by_alias=True, exclude_none=True) for tool in tools]))
    extension, prompts = SkillsExtension(capabilities), Prompts(capabilities)

    async def list_tools(_context: Context, _params: object) -> types.ListToolsResult:
        on_list_tools()
        return types.ListToolsResult(tools=tools)

    server = Server[Any](
        "orkas",
        version=version,
        instructions=capabilities.instructions(MAX_INTRODUCTION - _ENVELOPE - tools_size),
        on_list_tools=list_tools,
        on_list_prompts=prompts.list_prompts,
        on_get_prompt=prompts.get_prompt,
        on_list_resources=extension.list_resources,
        on_read_resource=extension.read_resource,
    )
    server.add_request_handler("tools/call", types.CallToolRequestParams, calls.call_tool)
    server.middleware.clear()  # This is how the SDK says to turn off its tracing, which slows each call.
    extension.add_to(server)
    return server


def _as_mcp_tool(listing: ToolListing) -> types.Tool:
    return types.Tool(
        name=listing.name,
        description=listing.description,
        input_schema=dict(listing.schema),
        annotations=types.ToolAnnotations(read_only_hint=listing.read_only),
    )
