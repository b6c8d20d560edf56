"""Reads and writes MCP messages as lines on asyncio's streams."""

import asyncio

import anyio
from anyio.abc import ObjectSendStream
from mcp.shared.message import SessionMessage

BUFFER_BYTES = 1 << 18
"""Use this as a reader's `limit`. Past twice that, the sender waits, so a flood cannot fill the memory."""


class LineTooLongError(Exception):
    pass


async def read_line(reader: asyncio.StreamReader, max_bytes: int) -> bytearray:
    """Read one line. Raise `asyncio.IncompleteReadError` at the end of the stream."""
    line = bytearray()
    while len(line) <= max_bytes:
        try:
            line += await reader.readuntil()
            return line
        except asyncio.LimitOverrunError as overrun:
            line += await reader.readexactly(overrun.consumed)
    raise LineTooLongError


class MessageWriter(ObjectSendStream[SessionMessage]):
    """Writes each line whole, so a sender that is cancelled leaves no half of one."""

    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self._lock = asyncio.Lock()

    async def send(self, item: SessionMessage) -> None:
        serializer = item.message.__pydantic_serializer__
        await self.send_line(serializer.to_json(item.message, by_alias=True, exclude_unset=True))

    async def send_line(self, line: bytes) -> None:
        try:
            async with self._lock:
                await self._write_in_pieces(memoryview(line))
            await self._writer.drain()
        except ConnectionError as error:
            raise anyio.BrokenResourceError from error

    async def aclose(self) -> None:
        """Leave the stream for whoever opened it to close."""

    async def _write_in_pieces(self, rest: memoryview) -> None:
        """Other calls go on between the pieces, and the stream keeps no second copy of a long line."""
        if self._writer.is_closing():
            raise anyio.BrokenResourceError
        try:
            while len(rest) > BUFFER_BYTES:
                self._writer.write(rest[:BUFFER_BYTES])
                rest = rest[BUFFER_BYTES:]
                await self._writer.drain()
        finally:
            if not self._writer.is_closing():
                self._writer.write(b"".join((rest, b"\n")))
