"""Lead a child's TCP connections to the host's proxy, so that even a client that knows of no proxy gets out.

The child's `connect` never reaches the kernel. Its socket is replaced by one end of a connected pair, and
the host gets the other end with the address that was asked for.
"""

import _socket
import errno

from orkas_host.safety.process.keeper import KeeperConfig, os, sockets, struct
from orkas_host.safety.process.keeper.notifications import Notification, OpenedFile

Address = tuple[str, int]

_LOOPBACK = ("127.", "::ffff:127.")
_THIS_MACHINE = ("::1", "::", "0.0.0.0")
_MAX_ADDRESS = 28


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
    if not os.getxattr(f"/proc/{request.thread}/fd/{number}", "system.sockprotoname").startswith(b"TCP"):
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
        near, far = _connected_pair()
        try:
            sockets.send_socket(channel, far, sockets.label(sockets.CONNECTION, *address))
            outcome = near.recv(1) or bytes([errno.ENETUNREACH])
            result = -outcome[0] or _install(request, near)
        finally:
            near.close()
    except OSError as error:
        result = -(error.errno or errno.EIO)
    request.respond(result)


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


def _install(request: Notification, sock: "_socket.socket") -> int:
    number = request.arguments[0] & 0xFFFFFFFF
    with open(f"/proc/{request.thread}/fdinfo/{number}", "rb") as info:
        flags = int(info.read().partition(b"flags:")[2].split()[0], 8)
    os.set_blocking(sock.fileno(), not flags & os.O_NONBLOCK)
    return min(request.install_file(OpenedFile(sock.fileno(), flags, [number])) or 0, 0)
