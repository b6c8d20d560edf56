"""Tool calls, with their progress."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from orkas_bridge.capabilities import Capabilities

HEARTBEAT_SECONDS = 10.0

_STEP = 0.001

Report = Callable[[float, float | None, str | None], Awaitable[None]]


class ToolCallHandler:
    def __init__(self, capabilities: Capabilities) -> None:
        self._capabilities = capabilities
        self.protocol = ""
        """The version of the last call that the SDK has accepted."""

    async def answer(self, name: str, arguments: Mapping[str, Any], report: Report) -> dict[str, Any]:
        # Gemini CLI adds this argument to every tool, and passes it on.
        arguments = {key: value for key, value in arguments.items() if key != "wait_for_previous"}
        progress = _Progress(report)
        try:
            reply = await self._capabilities.call(name, arguments, progress.tell)
        finally:
            progress.close()
        result = {"content": reply.content, "isError": reply.is_error}
        # The older generation takes nothing but an object there.
        return (
            result | {"structuredContent": reply.structured} if isinstance(reply.structured, dict) else result
        )


class _Progress:
    """MCP wants each number greater than the last, so the host's own messages take the smallest of steps."""

    def __init__(self, report: Report) -> None:
        self._report = report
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
        await self._report(self._done, self._total, message)

    def _start_beating(self) -> None:
        self._beating = asyncio.create_task(self._keep_alive())

    async def _keep_alive(self) -> None:
        """Some agents give up on a call that has been silent for a minute."""
        while True:
            await self.tell(self._message)
            await asyncio.sleep(HEARTBEAT_SECONDS)
