"""The MCP server for one relay. The SDK serves both protocol generations."""

import asyncio
import json
from typing import Any

from mcp import types
from mcp.server import Server

from orkas_bridge.capabilities import Capabilities, ToolCard
from orkas_bridge.skills_extension import Context, SkillsExtension

MAX_INTRODUCTION = 10_000
"""Characters in the tool list and the instructions together, which an agent pays for in every request."""
HEARTBEAT_SECONDS = 10.0

_ENVELOPE = 500  # What JSON-RPC and the protocol wrap around those two.
_STEP = 0.001


def build_server(capabilities: Capabilities, version: str) -> Server[Any]:
    tools = [_tool(card) for card in capabilities.tools()]
    tools_size = len(json.dumps([tool.model_dump(by_alias=True) for tool in tools]))
    extension = SkillsExtension(capabilities)

    async def list_tools(_context: Context, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        # Gemini CLI adds this argument to every tool, and passes it on.
        arguments = {
            name: value for name, value in (params.arguments or {}).items() if name != "wait_for_previous"
        }
        progress = _Progress(context)
        try:
            reply = await capabilities.call(params.name, arguments, progress.tell)
        finally:
            progress.close()
        fields = {"content": reply.content, "isError": reply.is_error}
        if isinstance(reply.structured, dict):  # The older generation takes nothing else.
            fields["structuredContent"] = reply.structured
        return types.CallToolResult.model_validate(fields)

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


def _tool(card: ToolCard) -> types.Tool:
    return types.Tool(
        name=card.name,
        description=card.description,
        input_schema=dict(card.schema),
        annotations=types.ToolAnnotations(read_only_hint=card.read_only),
    )


class _Progress:
    """MCP wants each number greater than the last, so the host's own messages take the smallest of steps."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._done = -_STEP
        self._total: float | None = None
        self._message = "Still running"
        # A timer costs a quick call less than a task would.
        self._beating: asyncio.Handle | asyncio.Task[None]
        self._beating = asyncio.get_running_loop().call_later(HEARTBEAT_SECONDS, self._start_beating)

    def close(self) -> None:
        self._beating.cancel()

    async def tell(
        self, message: str | None, done: float | None = None, total: float | None = None, /
    ) -> None:
        self._message, self._total = message or self._message, total or self._total
        self._done = max(done or 0, round(self._done + _STEP, 6))
        await self._context.session.report_progress(self._done, self._total, message)

    def _start_beating(self) -> None:
        self._beating = asyncio.create_task(self._keep_alive())

    async def _keep_alive(self) -> None:
        """Some agents give up on a call that has been silent for a minute."""
        while True:
            await self.tell(self._message)
            await asyncio.sleep(HEARTBEAT_SECONDS)
