"""Serves one client of the service's socket, in lines of JSON: first the handshake, and then MCP."""

import asyncio
import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream
from mcp import types
from mcp.shared.message import SessionMessage
from pydantic_core import from_json

from orkas_bridge.envelope import MAX_MESSAGE, TOO_LONG, RequestId, read_envelope
from orkas_bridge.errors import BridgeError
from orkas_bridge.lines import BUFFER_BYTES, LineTooLongError, MessageWriter, read_line

HELLO_SECONDS = 10

CLOSED_ERRORS = (
    ConnectionError,
    asyncio.IncompleteReadError,
    anyio.BrokenResourceError,
    anyio.ClosedResourceError,
)


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self.outgoing = MessageWriter(writer)
        self.incoming = _MessageReader(reader, self.outgoing)

    async def read_handshake(self) -> dict[str, Any]:
        with anyio.move_on_after(HELLO_SECONDS), suppress(ValueError, RecursionError, LineTooLongError):
            if isinstance(hello := json.loads(await read_line(self._reader, MAX_MESSAGE)), dict):
                return hello
        raise BridgeError("bad_handshake", "The first line must be a JSON object.")

    async def reply(self, fields: Mapping[str, object]) -> None:
        await self.outgoing.send_line(json.dumps(fields).encode())

    def notify(self, fields: Mapping[str, object]) -> None:
        """Send a short line without waiting for the client to read it."""
        if not self._writer.is_closing():
            self._writer.write(f"{json.dumps(fields)}\n".encode())

    async def wait_for_line(self) -> bool:
        """Return False once the connection has closed."""
        with suppress(ConnectionError):
            return bool(await self._reader.readline())
        return False

    async def wait_closed(self) -> None:
        with suppress(ConnectionError):
            while await self._reader.read(1024):
                pass

    def stay_open_until_exit(self) -> None:
        """Keep the socket open, so that the client can wait for this process to be gone."""
        if not self._writer.is_closing():
            os.dup(self._writer.get_extra_info("socket").fileno())

    def close(self) -> None:
        self._writer.close()


class _MessageReader(ObjectReceiveStream[SessionMessage | Exception]):
    """Reads MCP messages for the SDK, and answers any other line with an error."""

    def __init__(self, reader: asyncio.StreamReader, outgoing: MessageWriter) -> None:
        self._reader = reader
        self._outgoing = outgoing

    async def receive(self) -> SessionMessage:
        with suppress(*CLOSED_ERRORS):
            while True:
                try:
                    if not (line := await read_line(self._reader, MAX_MESSAGE)).isspace():
                        # `validate_json` would copy the message once for each kind that it could be.
                        fields = from_json(line)
                        return SessionMessage(
                            types.jsonrpc_message_adapter.validate_python(fields, by_name=False)
                        )
                except ValueError:
                    # Without its id in the answer, a client would wait for ever.
                    id, method, *_ = read_envelope(line)
                    await self._refuse(id if method else None, "That is not a valid JSON-RPC message.")
                except LineTooLongError:
                    await self._refuse(None, TOO_LONG)
                    break
        raise anyio.EndOfStream

    async def aclose(self) -> None:
        """Leave the socket for `Connection.close` to close."""

    async def _refuse(self, id: RequestId | None, message: str) -> None:
        error = {"code": types.INVALID_REQUEST, "message": message}
        await self._outgoing.send_line(json.dumps({"jsonrpc": "2.0", "id": id, "error": error}).encode())


async def listen(path: str, accept: Callable[[Connection], object]) -> asyncio.Server:
    """Listen with asyncio, since anyio's Unix sockets fail when a cancellation meets arriving data."""

    def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        accept(Connection(reader, writer))

    server = await asyncio.start_unix_server(connected, path, limit=BUFFER_BYTES, backlog=1024)
    os.chmod(path, 0o600)
    return server
