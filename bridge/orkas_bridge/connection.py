"""The service's side of one socket: lines of JSON, first the handshake and then MCP."""

import json
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.abc import ByteStream, SocketAttribute
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from orkas_bridge.handshake import BridgeError

HELLO_SECONDS = 10
MAX_HELLO = 4 << 20
MAX_MESSAGE = 64 << 20

CLOSED = (anyio.EndOfStream, anyio.IncompleteRead, anyio.BrokenResourceError, anyio.ClosedResourceError)

Incoming = SessionMessage | Exception


class Connection:
    def __init__(self, stream: ByteStream) -> None:
        self._stream = stream
        self._lines = BufferedByteReceiveStream(stream)

    async def hello(self) -> dict[str, Any]:
        with (
            anyio.move_on_after(HELLO_SECONDS),
            suppress(ValueError, RecursionError, anyio.DelimiterNotFound),
        ):
            if isinstance(hello := json.loads(await self._lines.receive_until(b"\n", MAX_HELLO)), dict):
                return hello
        raise BridgeError("bad_handshake", "The first line must be a JSON object.")

    async def reply(self, fields: Mapping[str, object]) -> None:
        await self._stream.send(json.dumps(fields).encode() + b"\n")

    def stay_open_until_exit(self) -> None:
        """Lets the client wait for this process to be gone."""
        os.dup(self._stream.extra(SocketAttribute.raw_socket).fileno())

    async def wait_closed(self) -> None:
        with suppress(*CLOSED):
            async for _ in self._stream:
                pass

    @asynccontextmanager
    async def mcp_streams(
        self,
    ) -> AsyncIterator[tuple[MemoryObjectReceiveStream[Incoming], MemoryObjectSendStream[SessionMessage]]]:
        to_server, incoming = anyio.create_memory_object_stream[Incoming]()
        outgoing, from_server = anyio.create_memory_object_stream[SessionMessage]()
        with to_server, incoming, outgoing, from_server:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._read, to_server, outgoing)
                tasks.start_soon(self._write, from_server)
                yield incoming, outgoing

    async def _read(
        self, to_server: MemoryObjectSendStream[Incoming], outgoing: MemoryObjectSendStream[SessionMessage]
    ) -> None:
        with to_server, suppress(*CLOSED):
            while True:
                try:
                    if line := (await self._lines.receive_until(b"\n", MAX_MESSAGE)).strip():
                        message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
                        await to_server.send(SessionMessage(message))
                except ValidationError:
                    await outgoing.send(_refusal(_id_in(line), "That is not a valid JSON-RPC message."))
                except anyio.DelimiterNotFound:
                    await outgoing.send(_refusal(None, f"A message may have up to {MAX_MESSAGE >> 20} MiB."))
                    return

    async def _write(self, from_server: MemoryObjectReceiveStream[SessionMessage]) -> None:
        with from_server, suppress(*CLOSED):
            async for item in from_server:
                await self._stream.send(
                    item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
                )


def _id_in(line: bytes) -> int | str | None:
    """Without its id in the answer, a client would wait for ever."""
    with suppress(ValueError, RecursionError):
        match json.loads(line):
            case {"id": int(id) | str(id), "method": _} if str(id).isprintable() and not isinstance(id, bool):
                return id
    return None


def _refusal(id: int | str | None, message: str) -> SessionMessage:
    error = types.ErrorData(code=types.INVALID_REQUEST, message=message)
    return SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=id, error=error))
