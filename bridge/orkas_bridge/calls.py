"""Answers an agent's tool calls, and reports their progress."""

import asyncio
from contextlib import closing
from typing import Any

from mcp import types
from mcp.server import ServerRequestContext
from mcp.server.session import ServerSession

from orkas_bridge.capabilities import Capabilities

HEARTBEAT_SECONDS = 10.0

_STEP = 0.001


class ToolCallHandler:
    def __init__(self, capabilities: Capabilities) -> None:
        self._capabilities = capabilities

    async def call_tool(
        self, context: ServerRequestContext[Any, Any], params: types.CallToolRequestParams
    ) -> dict[str, Any]:
        arguments = params.arguments or {}
        arguments.pop("wait_for_previous", None)  # Gemini CLI adds this to every tool, and passes it on.
        with closing(_ProgressNotifier(context.session)) as progress:
            reply = await self._capabilities.call(params.name, arguments, progress.report)
        result = {"content": reply.content, "isError": reply.is_error, "resultType": "complete"}
        if isinstance(reply.structured, dict):  # Older versions of MCP take nothing but an object there.
            result["structuredContent"] = reply.structured
        return result  # The SDK validates it, and drops what the agent's version does not know.


class _ProgressNotifier:
    """Sends one call's progress, and repeats it, since some agents give up on a call that is silent."""

    def __init__(self, session: ServerSession) -> None:
        self._session = session
        self._done = -_STEP
        self._total: float | None = None
        self._message = "Still running"
        # A timer costs a quick call less than a task would.
        self._heartbeat: asyncio.Handle | asyncio.Task[None]
        self._heartbeat = asyncio.get_running_loop().call_later(HEARTBEAT_SECONDS, self._start_heartbeat)

    def close(self) -> None:
        self._heartbeat.cancel()

    async def report(
        self, message: str | None, done: float | None = None, total: float | None = None, /
    ) -> None:
        self._message, self._total = message or self._message, total or self._total
        # MCP wants each number greater than the last, so a message without one takes a tiny step.
        self._done = max(done or 0, round(self._done + _STEP, 6))
        await self._session.report_progress(self._done, self._total, message)

    def _start_heartbeat(self) -> None:
        self._heartbeat = asyncio.create_task(self._send_heartbeats())

    async def _send_heartbeats(self) -> None:
        while True:
            await self.report(self._message)
            await asyncio.sleep(HEARTBEAT_SECONDS)
