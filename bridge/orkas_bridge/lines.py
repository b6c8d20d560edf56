"""Reads and writes MCP messages as lines on asyncio's streams."""

import asyncio

import anyio
from anyio.abc import ObjectSendStream
from mcp.shared.message import SessionMessage

BUFFER_BYTES = 1 << 18
"""Use this as a reader's `limit`. Past twice that, the sender waits, so a flood cannot fill the memory."""


class LineTooLongError(Exception):
    pass


async def read_line(reader: asyncio.StreamReader, max_bytes: int) -> bytes:
    """Read one line. Raise `asyncio.IncompleteReadError` at the end of the stream."""
    pieces, size = [], 0
    while size <= max_bytes:
        try:
            pieces.append(await reader.readuntil())
            return b"".join(pieces)
        except asyncio.LimitOverrunError as overrun:
            pieces.append(await reader.readexactly(overrun.consumed))
            size += overrun.consumed
    raise LineTooLongError


class MessageWriter(ObjectSendStream[SessionMessage]):
    """Writes each line whole, so a sender that is cancelled leaves no half of one."""

    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer = writer

    async def send(self, item: SessionMessage) -> None:
        await self.send_line(item.message.model_dump_json(by_alias=True, exclude_unset=True))

    async def send_line(self, line: str) -> None:
        if self._writer.is_closing():
            raise anyio.BrokenResourceError
        self._writer.write(f"{line}\n".encode())
        try:
            await self._writer.drain()
        except ConnectionError as error:
            raise anyio.BrokenResourceError from error

    async def aclose(self) -> None:
        """Leave the stream for whoever opened it to close."""
