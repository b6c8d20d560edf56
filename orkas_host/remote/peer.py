"""Requests in both directions over a pair of pipes, as one JSON object on each line."""

import json
import math
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from itertools import count
from typing import Any

import anyio
from anyio.abc import TaskGroup
from anyio.streams.memory import MemoryObjectSendStream

from orkas_host.base.errors import OrkasError, code_of

PROTOCOL = 3
GREETING = b"orkas-remote speaks protocol "
"""A login script may print anything before this."""
HEARTBEAT_SECONDS, SILENCE_SECONDS = 10, 60
"""A network that has gone closes no pipe, so each side shows that it is still there."""
CANCEL_SECONDS = 10
MAX_LINE = 512 << 20
"""The largest file fits, even if each of its characters needs an escape."""

Handler = Callable[[str, dict[str, Any]], Awaitable[Any]]


class DisconnectedError(Exception):
    pass


class Peer:
    def __init__(self, source: int, sink: int, handle: Handler, describe: Callable[[Exception], str]) -> None:
        """`handle` answers the other side's requests, and `describe` words its errors."""
        for descriptor in (source, sink):
            os.set_blocking(descriptor, False)
        self.lines = _lines_from(source)
        self.is_closed = False
        self._serving = anyio.CancelScope()
        self._sink = sink
        self._handle = handle
        self._describe = describe
        self._ids = count()
        self._outbox, self._unsent = anyio.create_memory_object_stream[bytes](math.inf)
        self._waiting: dict[int, MemoryObjectSendStream[dict[str, Any]]] = {}
        self._running: dict[int, anyio.CancelScope] = {}

    async def serve(self) -> None:
        """Serve until the other side has gone, and then cancel what runs for it."""
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._write_all)
                with self._serving, suppress(ValueError):  # What follows a damaged line cannot be trusted.
                    async for line in self.lines:
                        self._receive(json.loads(line or "{}"), tasks)
                self.close()
                tasks.cancel_scope.cancel()
        finally:
            self.close()

    def close(self) -> None:
        self.is_closed = True
        self._serving.cancel()
        self._outbox.close()
        self._unsent.close()
        for stream in self._waiting.values():
            stream.close()

    def notify(self, method: str, /, **parameters: object) -> None:
        """Make a request whose answer nobody waits for."""
        self._send(id=next(self._ids), method=method, parameters=parameters)

    async def call(self, method: str, /, **parameters: object) -> Any:
        """Return the other side's answer. If this is cancelled, wait until its work there has ended too."""
        if self.is_closed:
            raise DisconnectedError
        self._waiting[id := next(self._ids)], replies = anyio.create_memory_object_stream[dict[str, Any]](1)
        with self._waiting[id], replies:
            try:
                self._send(id=id, method=method, parameters=parameters)
                reply = await replies.receive()
            except anyio.EndOfStream:
                raise DisconnectedError from None
            except anyio.get_cancelled_exc_class():
                self._send(cancel=id)
                with anyio.move_on_after(CANCEL_SECONDS, shield=True):
                    await anext(replies, None)
                    raise
                self.close()  # Whether its work has ended is unknown.
                raise DisconnectedError from None
            finally:
                del self._waiting[id]
        if "error" in reply:
            raise OrkasError(*map(str, reply["error"]))
        return reply.get("result")

    def _receive(self, message: object, tasks: TaskGroup) -> None:
        match message:
            case {"id": int(id), "method": str(method), "parameters": dict(parameters)}:
                self._running[id] = anyio.CancelScope()
                tasks.start_soon(self._answer, id, method, parameters)
            case {"cancel": int(id)} if id in self._running:
                self._running[id].cancel()
            case {"id": int(id)} if isinstance(message, dict) and id in self._waiting:
                with suppress(anyio.WouldBlock):
                    self._waiting[id].send_nowait(message)

    async def _answer(self, id: int, method: str, parameters: dict[str, Any]) -> None:
        reply: dict[str, object] = {"error": ("cancelled", "It was stopped.")}
        with self._running[id]:
            try:
                reply = {"result": await self._handle(method, parameters)}
            except Exception as error:
                reply = {"error": (code_of(error), self._describe(error))}
        del self._running[id]
        self._send(id=id, **reply)

    def _send(self, **message: object) -> None:
        if not self.is_closed:
            self._outbox.send_nowait(json.dumps(message, default=vars).encode() + b"\n")

    async def _write_all(self) -> None:
        with suppress(OSError, anyio.EndOfStream, anyio.ClosedResourceError):  # The reader notices the end.
            while True:
                data = memoryview(b"\n")
                with anyio.move_on_after(HEARTBEAT_SECONDS):
                    data = memoryview(await self._unsent.receive())
                while data:
                    await anyio.wait_writable(self._sink)
                    data = data[os.write(self._sink, data) :]


async def _lines_from(source: int) -> AsyncIterator[bytes]:
    pending = bytearray()
    while len(pending) < MAX_LINE and (data := await _read(source)):
        pending += data
        if b"\n" in data:
            *lines, pending = pending.split(b"\n")
            for line in lines:
                yield bytes(line)


async def _read(source: int) -> bytes:
    with suppress(OSError), anyio.move_on_after(SILENCE_SECONDS):
        await anyio.wait_readable(source)
        return os.read(source, 1 << 16)
    return b""
