"""Answering tool calls without the SDK's dispatcher, which takes a third of a quick call's time.

The SDK still gets a connection's first call, and so checks its handshake or its envelope, and any odd one.
"""

import logging
from contextlib import suppress
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream, TaskGroup
from mcp import types
from mcp.shared.message import SessionMessage

from orkas_bridge.calls import ToolCallHandler
from orkas_bridge.connection import CLOSED, Connection

_OLDEST = "2025-06-18"
"""Before it, a result has to be cut down to what the version knows."""
_FIRST_STATELESS = "2026-07-28"


class Shortcut(ObjectReceiveStream[SessionMessage | Exception]):
    def __init__(
        self, connection: Connection, calls: ToolCallHandler, server_info: Any, tasks: TaskGroup
    ) -> None:
        self._connection = connection
        self._calls = calls
        self._stamp = {"resultType": "complete", "_meta": {types.SERVER_INFO_META_KEY: server_info}}
        self._tasks = tasks
        self._running: dict[str, anyio.CancelScope] = {}

    async def receive(self) -> SessionMessage:
        while self._takes((item := await self._connection.receive()).message):
            pass
        return item

    async def aclose(self) -> None:
        """The connection is its opener's to close."""

    def _takes(self, message: types.JSONRPCMessage) -> bool:
        match message:
            case types.JSONRPCRequest(
                method="tools/call", params={"name": str(name), "arguments": dict(given)}
            ):
                meta = (message.params or {}).get("_meta", {})
                if self._is_like_the_last(meta) and str(message.id) not in self._running:
                    self._running[str(message.id)] = anyio.CancelScope()
                    self._tasks.start_soon(self._answer, message.id, name, given, meta.get("progressToken"))
                    return True
            case types.JSONRPCNotification(method="notifications/cancelled", params={"requestId": id}):
                if scope := self._running.get(str(id)):
                    scope.cancel()
        return False

    def _is_like_the_last(self, meta: object) -> bool:
        version = self._calls.protocol
        stated = version if version >= _FIRST_STATELESS else None
        return (
            version >= _OLDEST
            and isinstance(meta, dict)
            and meta.get(types.PROTOCOL_VERSION_META_KEY) == stated
        )

    async def _answer(self, id: types.RequestId, name: str, arguments: dict[str, Any], token: object) -> None:
        async def report(done: float, total: float | None, message: str | None) -> None:
            params = {"progressToken": token, "progress": done, "total": total, "message": message}
            if token is not None:
                given = {key: value for key, value in params.items() if value is not None}
                await self._send(
                    types.JSONRPCNotification(jsonrpc="2.0", method="notifications/progress", params=given)
                )

        try:
            with self._running[str(id)]:
                result = await self._calls.answer(name, arguments, report)
                result |= self._stamp if self._calls.protocol >= _FIRST_STATELESS else {}
                await self._send(types.JSONRPCResponse(jsonrpc="2.0", id=id, result=result))
        except Exception:
            logging.getLogger(__name__).exception("A call failed")
            error = types.ErrorData(code=types.INTERNAL_ERROR, message="Internal server error")
            await self._send(types.JSONRPCError(jsonrpc="2.0", id=id, error=error))
        finally:
            del self._running[str(id)]

    async def _send(self, message: types.JSONRPCMessage) -> None:
        with suppress(*CLOSED):
            await self._connection.outgoing.send(SessionMessage(message))
