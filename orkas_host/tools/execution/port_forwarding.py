"""Reaching the TCP ports of a job that has a network of its own."""

import socket
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import NoReturn

import anyio
import psutil
from anyio.abc import SocketStream

from orkas_host.safety.process.keeper import sockets
from orkas_host.safety.process.keeper.descendants import open_files

_LISTENING = "0A"

Connect = Callable[[], Awaitable[SocketStream | None]]


class SocketChannel:
    """The host's end of the socket on which a keeper gives it sockets in its child's network."""

    def __init__(self) -> None:
        self._ours, self.theirs = socket.socketpair()
        self._lock = anyio.Lock()
        self._listeners: dict[int, socket.socket | None] = {}

    def close(self) -> None:
        anyio.notify_closing(self._ours)
        for each in filter(None, (self._ours, self.theirs, *self._listeners.values())):
            each.close()

    async def listener_for(self, port: int) -> socket.socket | None:
        """Return the listener for one of the spec's ports. The keeper sends these first, in their order."""
        async with self._lock:
            if port not in self._listeners:
                self._listeners[port] = await self._receive()
        return self._listeners[port]

    async def _receive(self) -> socket.socket | None:
        await anyio.wait_readable(self._ours)
        descriptors = socket.recv_fds(self._ours, 1, 1, getattr(socket, "MSG_CMSG_CLOEXEC", 0))[1]
        return socket.socket(fileno=descriptors[0]) if descriptors else None

    async def connect(self, host: str, port: int) -> SocketStream | None:
        with suppress(OSError):
            sock = await self._new_socket(sockets.IPV6 if ":" in host else sockets.IPV4)
            return await _connected(sock, host, port) if sock else None
        return None

    async def listen(self, port: int) -> socket.socket | None:
        if sock := await self._new_socket(sockets.IPV4):
            with suppress(OSError):
                sock.bind(("127.0.0.1", port))
                sock.listen()
                return sock
            sock.close()
        return None

    async def _new_socket(self, family: bytes) -> socket.socket | None:
        with suppress(OSError, anyio.ClosedResourceError):
            async with self._lock:
                self._ours.send(family)
                with anyio.CancelScope(shield=True):  # Or the next caller would get this answer.
                    return await self._receive()
        return None


def listening_ports(pid: int) -> dict[int, str]:
    """Return the ports on which a process's descendants listen, each with an address to reach it by."""
    ports: dict[int, str] = {}
    with suppress(psutil.Error, OSError):
        family = [each.pid for each in psutil.Process(pid).children(recursive=True)]
        inodes = {inode for each in family for _, inode in open_files(each).values()}
        for member in family[-1:]:
            ports = {port: host for host, port, inode in _listeners_seen_by(member) if inode in inodes}
    return ports


async def forward(listener: socket.socket, connect: Connect) -> NoReturn:
    """Pass each connection to `listener` on, until this is cancelled."""

    async def serve(client: SocketStream) -> None:
        async with client:
            if server := await connect():
                async with server, anyio.create_task_group() as tasks:
                    tasks.start_soon(_copy, client, server)
                    await _copy(server, client)
                    tasks.cancel_scope.cancel()

    async with await anyio.abc.SocketListener.from_socket(listener) as accepting:
        await accepting.serve(serve)
    raise AssertionError


async def _copy(source: SocketStream, target: SocketStream) -> None:
    with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
        async for data in source:
            await target.send(data)
        await target.send_eof()


async def _connected(sock: socket.socket, host: str, port: int) -> SocketStream | None:
    try:
        sock.setblocking(False)
        with suppress(BlockingIOError):
            sock.connect((host, port))
        await anyio.wait_writable(sock)
        if not sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            return await SocketStream.from_socket(sock.detach())
    finally:
        sock.close()
    return None


def _listeners_seen_by(pid: int) -> Iterator[tuple[str, int, int]]:
    """Yield the address, the port and the inode of each listener. Those of IPv4 come last."""
    for table, loopback in (("tcp6", "::1"), ("tcp", "127.0.0.1")):
        with suppress(FileNotFoundError):
            for fields in map(str.split, Path(f"/proc/{pid}/net/{table}").read_text().splitlines()[1:]):
                if fields[3] == _LISTENING:
                    address, _, port = fields[1].partition(":")
                    words = (int(address[at : at + 8], 16) for at in range(0, len(address), 8))
                    host = ip_address(b"".join(each.to_bytes(4, sys.byteorder) for each in words))
                    yield loopback if host.is_unspecified else str(host), int(port, 16), int(fields[9])
