"""Find the ports on which a child listens, and pass connections on between its network and the machine's."""

import errno
import os
import socket
import struct
import sys
from collections.abc import Awaitable, Callable, Collection
from contextlib import ExitStack, suppress
from typing import NoReturn

import anyio
import psutil
from anyio.abc import ByteStream, SocketAttribute, SocketStream
from anyio.streams.tls import TLSStream

from orkas_host.safety.process.keeper import sockets
from orkas_host.safety.process.keeper.descendants import open_files

CLOSE_ON_EXEC = getattr(socket, "MSG_CMSG_CLOEXEC", 0)
CHUNK_BYTES = 1 << 20
STREAM_ERRORS = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.EndOfStream, OSError)

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _LOOPBACK_DEVICE = 4, 20, 1
# These are the parts of `inet_diag_req_v2` and `inet_diag_msg` that are used, each after a netlink header.
_SOCKET_ENDS = struct.Struct("!HH16s16s")
_DIAG_REQUEST, _DIAG_REPLY = struct.Struct("=IHH8xBB6x36sIq"), struct.Struct("=4xH50xI")
_REACHED_BY = {"0.0.0.0": "127.0.0.1", "::": "::1"}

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
        descriptors = socket.recv_fds(self._ours, 1, 1, CLOSE_ON_EXEC)[1]
        return socket.socket(fileno=descriptors[0]) if descriptors else None

    async def connect(self, host: str, port: int) -> SocketStream | None:
        with suppress(OSError):
            sock = await self._new_socket(sockets.IPV6 if ":" in host else sockets.IPV4)
            return await connected(sock, host, port) if sock else None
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
        inodes = {
            inode
            for each in family
            for fd, (_, inode) in open_files(each).items()
            if sockets.is_tcp(each, fd)
        }
        listeners = sockets.listeners(family[-1]) if inodes else []  # The kernel takes 10 ms to list them.
        shared = {port for _, port, inode in listeners if inode not in inodes}
        ports = {port: _REACHED_BY.get(host, host) for host, port, _ in listeners if port not in shared}
    return ports


def is_closed_port(port: int) -> bool:
    """Return whether nothing on the machine listens on a port, where that shows without connecting."""
    return sys.platform == "linux" and all(each != port for _, each, _ in sockets.listeners("self"))


def holds_port(pids: Collection[int], port: int) -> bool:
    """Return whether a descendant of one of these processes listens on a port, or connects from it."""
    for pid in pids:
        with suppress(psutil.Error):
            for child in psutil.Process(pid).children(recursive=True):
                with suppress(psutil.Error):
                    if any(each.laddr[1:] == (port,) for each in child.net_connections("tcp")):
                        return True
    return False


def is_confined_server(stream: ByteStream) -> bool:
    """Return whether confined code is at the other end of a loopback connection.

    On Linux its sockets, and those that lead to it, are bound to the loopback device. Others hardly ever are.
    """
    sock = stream.extra(SocketAttribute.raw_socket)
    if sys.platform != "linux":
        return holds_port([os.getpid()], sock.getpeername()[1])
    (host, port, *_), (own_host, own_port, *_) = sock.getpeername(), sock.getsockname()
    ends = _SOCKET_ENDS.pack(
        port, own_port, *(socket.inet_pton(sock.family, each) for each in (host, own_host))
    )
    request = _DIAG_REQUEST.pack(
        _DIAG_REQUEST.size,
        _SOCK_DIAG_BY_FAMILY,
        1,
        sock.family,
        socket.IPPROTO_TCP,
        ends,
        _LOOPBACK_DEVICE,
        -1,
    )
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(request)
        kind, device = _DIAG_REPLY.unpack_from(kernel.recv(4096).ljust(_DIAG_REPLY.size))
    if kind != _SOCK_DIAG_BY_FAMILY:
        raise OSError(errno.ECONNRESET, "the kernel's sock_diag does not know who listens on that port")
    return bool(device)


def listen_for_child(port: int) -> socket.socket:
    """Listen on the machine's loopback, in a way by which `is_confined_server` knows whose port it is."""
    with ExitStack() as on_failure:
        listener = on_failure.enter_context(socket.socket())
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if sys.platform == "linux":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        listener.bind(("127.0.0.1", port))
        listener.listen()
        on_failure.pop_all()
    return listener


async def forward(listener: socket.socket, connect: Connect) -> NoReturn:
    """Pass each connection to `listener` on, until this is cancelled."""

    async def serve(client: SocketStream) -> None:
        async with client:
            if server := await connect():
                async with server:
                    await relay(client, server)

    async with await anyio.abc.SocketListener.from_socket(listener) as accepting:
        await accepting.serve(serve)
    raise AssertionError


async def relay(client: ByteStream, server: ByteStream, on_sent: Callable[[], None] = lambda: None) -> None:
    """Copy both ways until both are done. `on_sent` is called once the client has no more to send."""

    async def upload() -> None:
        await _copy(client, server)
        on_sent()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(upload)
        await _copy(server, client)


async def _copy(source: ByteStream, target: ByteStream) -> None:
    with suppress(*STREAM_ERRORS):
        while True:
            await target.send(await source.receive(CHUNK_BYTES))
    with suppress(*STREAM_ERRORS):
        await (
            target.aclose() if isinstance(target, TLSStream) else target.send_eof()
        )  # TLS has no half-close.


async def connected(sock: socket.socket, host: str, port: int) -> SocketStream | None:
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
