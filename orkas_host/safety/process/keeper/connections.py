"""Lead a child's TCP connections to the host's proxy, so that even a client that knows of no proxy gets out.

The child's `connect` never reaches the kernel. Its socket is replaced by one end of a connected pair, and
the host gets the other end with the address that was asked for.
"""

import _socket
import errno
import time

from orkas_host.safety.process.keeper import KeeperConfig, os, signal, sockets, struct
from orkas_host.safety.process.keeper.notifications import Notification, OpenedFile

MAX_STALL_SECONDS = 2
"""A caller with an event loop is then told that it is connected. If that fails, its connection is reset."""
SIGNAL_CHECK_SECONDS = 0.1

Address = tuple[str, int]

_LOOPBACK = ("127.", "::ffff:127.")
_THIS_MACHINE = ("::1", "::", "0.0.0.0")
_MAX_ADDRESS = 28
_ENDING_SIGNALS = sum(
    1 << each - 1 for each in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
)


def socket_for(family: int, kind: int) -> OpenedFile | int:
    """Answer the `socket` call of a child that shares the machine's network."""
    try:
        return OpenedFile(_loopback_socket(family, kind).detach(), kind & _socket.SOCK_CLOEXEC)
    except OSError as error:
        return -(error.errno or errno.EIO)


def _loopback_socket(family: int, kind: int) -> "_socket.socket":
    """Make a socket that only loopback can reach, whatever it binds to. No child can undo that."""
    sock = _socket.socket(family, kind)
    sock.setsockopt(_socket.SOL_SOCKET, _socket.SO_BINDTODEVICE, b"lo")
    return sock


def outward_address(request: Notification, config: KeeperConfig) -> Address | None:
    """Return where a `connect` leads, unless it stays inside the sandbox."""
    number, pointer = request.arguments[0] & 0xFFFFFFFF, request.arguments[1]
    if not sockets.is_tcp(request.thread, number):
        return None
    with open(f"/proc/{request.thread}/mem", "rb", buffering=0) as memory:
        address = _parse_address(os.pread(memory.fileno(), _MAX_ADDRESS, pointer).ljust(_MAX_ADDRESS, b"\0"))
    if (
        address
        and config.has_own_network
        and (address[0].startswith(_LOOPBACK) or address[0] in _THIS_MACHINE)
    ):
        is_inside = address[1] == sockets.PROXY_PORT or address[1] in (
            each[1] for each in sockets.listeners("self")
        )
        return None if is_inside else address
    return address


def connect(request: Notification, address: Address, channel: int) -> None:
    """Answer a `connect` once the host has made the connection or refused it, which may take minutes."""
    try:
        result = _connect(request, address, channel)
    except OSError as error:
        result = -(error.errno or errno.EIO)
    request.respond(result)


def _connect(request: Notification, address: Address, channel: int) -> int:
    number = request.arguments[0] & 0xFFFFFFFF
    flags = int(_field(f"/proc/{request.thread}/fdinfo/{number}", b"flags:"), 8)
    near, far = _connected_pair()
    outcome, theirs = _socket.socketpair()
    try:
        sockets.send_sockets(channel, sockets.label(sockets.CONNECTION, *address), far, theirs)
        if error := _wait_for(outcome, request, is_blocking := not flags & os.O_NONBLOCK):
            return -error
        os.set_blocking(near.fileno(), is_blocking)
        return min(request.install_file(OpenedFile(near.fileno(), flags, [number])) or 0, 0)
    finally:
        near.close()
        outcome.close()


def _wait_for(outcome: "_socket.socket", request: Notification, is_blocking: bool) -> int:
    """Return the host's errno, or 0. While this waits, no signal's handler can run in the caller."""
    deadline = time.monotonic() + MAX_STALL_SECONDS
    outcome.settimeout(SIGNAL_CHECK_SECONDS)
    while is_blocking or time.monotonic() < deadline:
        try:
            return (outcome.recv(1) or [errno.ENETUNREACH])[0]
        except TimeoutError:
            if int(_field(f"/proc/{request.thread}/status", b"ShdPnd:"), 16) & _ENDING_SIGNALS:
                return errno.EINTR
    return 0


def _field(file: str, name: bytes) -> bytes:
    with open(file, "rb") as fields:
        return fields.read().partition(name)[2].split()[0]


def _parse_address(data: bytes) -> Address | None:
    family, port = struct.unpack_from("=H", data)[0], int.from_bytes(data[2:4])
    packed = {_socket.AF_INET: data[4:8], _socket.AF_INET6: data[8:24]}.get(family)
    return (_socket.inet_ntop(family, packed), port) if packed else None


def _connected_pair() -> "tuple[_socket.socket, _socket.socket]":
    """Make a pair of TCP sockets, since clients set options that a Unix socket would refuse."""
    listener, near = (_loopback_socket(_socket.AF_INET, _socket.SOCK_STREAM) for _ in range(2))
    try:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        near.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        near.connect(listener.getsockname())
        while True:
            descriptor, peer = listener._accept()  # type: ignore[attr-defined]
            if peer == near.getsockname():
                return near, _socket.socket(fileno=descriptor)
            os.close(descriptor)
    finally:
        listener.close()
