"""The service's side of one socket: lines of JSON, first the handshake and then MCP."""

import asyncio
import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import anyio
from mcp import types
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from orkas_bridge.envelope import MAX_MESSAGE, TOO_LONG, read_envelope
from orkas_bridge.errors import BridgeError
from orkas_bridge.lines import BUFFER_BYTES, LineTooLongError, MessageWriter, read_line

HELLO_SECONDS = 10

CLOSED = (ConnectionError, asyncio.IncompleteReadError, anyio.BrokenResourceError, anyio.ClosedResourceError)


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self.outgoing = MessageWriter(writer)

    async def hello(self) -> dict[str, Any]:
        with anyio.move_on_after(HELLO_SECONDS), suppress(ValueError, RecursionError, LineTooLongError):
            if isinstance(hello := json.loads(await read_line(self._reader, MAX_MESSAGE)), dict):
                return hello
        raise BridgeError("bad_handshake", "The first line must be a JSON object.")

    async def reply(self, fields: Mapping[str, object]) -> None:
        await self.outgoing.send_line(json.dumps(fields))

    def notify(self, fields: Mapping[str, object]) -> None:
        """Send a short line without waiting for the client to read it."""
        if not self._writer.is_closing():
            self._writer.write(f"{json.dumps(fields)}\n".encode())

    async def receive(self) -> SessionMessage:
        """The next MCP message. What is none is refused here."""
        with suppress(*CLOSED):
            while True:
                try:
                    if line := (await read_line(self._reader, MAX_MESSAGE)).strip():
                        return SessionMessage(
                            types.jsonrpc_message_adapter.validate_json(line, by_name=False)
                        )
                except ValidationError:
                    await self._refuse(_id_in(line), "That is not a valid JSON-RPC message.")
                except LineTooLongError:
                    await self._refuse(None, TOO_LONG)
                    break
        raise anyio.EndOfStream

    async def wait_for_line(self) -> bool:
        """False once the connection has closed."""
        with suppress(ConnectionError):
            return bool(await self._reader.readline())
        return False

    async def wait_closed(self) -> None:
        with suppress(ConnectionError):
            while await self._reader.read(1024):
                pass

    def stay_open_until_exit(self) -> None:
        """Lets the client wait for this process to be gone."""
        if not self._writer.is_closing():
            os.dup(self._writer.get_extra_info("socket").fileno())

    def close(self) -> None:
        self._writer.close()

    async def _refuse(self, id: int | str | None, message: str) -> None:
        await self.reply(
            {"jsonrpc": "2.0", "id": id, "error": {"code": types.INVALID_REQUEST, "message": message}}
        )


async def listen(path: str, accept: Callable[[Connection], object]) -> asyncio.Server:
    """On asyncio's streams: anyio's Unix sockets fail when a cancellation meets arriving data."""

    def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        accept(Connection(reader, writer))

    server = await asyncio.start_unix_server(connected, path, limit=BUFFER_BYTES, backlog=1024)
    os.chmod(path, 0o600)
    return server


def _id_in(line: bytes) -> int | str | None:
    """Without its id in the answer, a client would wait for ever."""
    envelope = read_envelope(line)
    return envelope.id if envelope.method else None
