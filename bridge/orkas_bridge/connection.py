"""The service's side of one socket: lines of JSON, first the handshake and then MCP."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from orkas_bridge.errors import BridgeError

HELLO_SECONDS = 10
MAX_LINE = 64 << 20

CLOSED = (ConnectionError, asyncio.IncompleteReadError, anyio.BrokenResourceError, anyio.ClosedResourceError)

Incoming = SessionMessage | Exception


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    async def hello(self) -> dict[str, Any]:
        with anyio.move_on_after(HELLO_SECONDS), suppress(ValueError, RecursionError):
            if isinstance(hello := json.loads(await self._reader.readline()), dict):
                return hello
        raise BridgeError("bad_handshake", "The first line must be a JSON object.")

    async def reply(self, fields: Mapping[str, object]) -> None:
        await self._send(json.dumps(fields))

    async def wait_closed(self) -> None:
        with suppress(ConnectionError):
            while await self._reader.read(1024):
                pass

    def stay_open_until_exit(self) -> None:
        """Lets the client wait for this process to be gone."""
        os.dup(self._writer.get_extra_info("socket").fileno())

    def close(self) -> None:
        self._writer.close()

    @asynccontextmanager
    async def mcp_streams(
        self,
    ) -> AsyncIterator[tuple[MemoryObjectReceiveStream[Incoming], MemoryObjectSendStream[SessionMessage]]]:
        to_server, incoming = anyio.create_memory_object_stream[Incoming]()
        outgoing, from_server = anyio.create_memory_object_stream[SessionMessage]()
        with to_server, incoming, outgoing, from_server:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._read, to_server)
                tasks.start_soon(self._write, from_server)
                yield incoming, outgoing

    async def _read(self, to_server: MemoryObjectSendStream[Incoming]) -> None:
        with to_server, suppress(*CLOSED):
            while True:
                try:
                    if line := (await self._reader.readuntil()).strip():
                        message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
                        await to_server.send(SessionMessage(message))
                except ValidationError:
                    await self._refuse(_id_in(line), "That is not a valid JSON-RPC message.")
                except asyncio.LimitOverrunError:
                    await self._refuse(None, f"A message may have up to {MAX_LINE >> 20} MiB.")
                    return

    async def _write(self, from_server: MemoryObjectReceiveStream[SessionMessage]) -> None:
        with from_server, suppress(*CLOSED):
            async for item in from_server:
                await self._send(item.message.model_dump_json(by_alias=True, exclude_unset=True))

    async def _refuse(self, id: int | str | None, message: str) -> None:
        await self.reply(
            {"jsonrpc": "2.0", "id": id, "error": {"code": types.INVALID_REQUEST, "message": message}}
        )

    async def _send(self, line: str) -> None:
        self._writer.write(f"{line}\n".encode())
        await self._writer.drain()


async def listen(path: str, accept: Callable[[Connection], object]) -> asyncio.Server:
    """On asyncio's streams: anyio's Unix sockets fail when a cancellation meets arriving data."""

    def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        accept(Connection(reader, writer))

    server = await asyncio.start_unix_server(connected, path, limit=MAX_LINE, backlog=1024)
    os.chmod(path, 0o600)
    return server


def _id_in(line: bytes) -> int | str | None:
    """Without its id in the answer, a client would wait for ever."""
    with suppress(ValueError, RecursionError):
        match json.loads(line):
            case {"id": int(id) | str(id), "method": _}:
                return id
    return None
