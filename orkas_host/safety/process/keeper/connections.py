"""Lead a child's TCP connections to the host's proxy, so that even a client that knows of no proxy gets out.

The child's `connect` never reaches the kernel. The keeper has made the socket and kept a copy, which it
connects to a port that drops every packet. The host gets a socket on that port, with the address that was
asked for, and completes the handshake from its side (a simultaneous open) once it has reached that address.
"""

import _socket
import errno
import time

from orkas_host.safety.process.keeper import KeeperConfig, os, signal, sockets, struct
from orkas_host.safety.process.keeper.notifications import Notification, OpenedFile

MAX_STALL_SECONDS = 2
"""A non-blocking `connect` waits this long for its exact error. It is then in progress, as on any network."""
SIGNAL_CHECK_SECONDS = 0.1
MAX_UNUSED_SOCKETS = 256

Address = tuple[str, int]

_LOOPBACK = ("127.", "::ffff:127.")
_THIS_MACHINE = ("::1", "::", "0.0.0.0")
_MAX_ADDRESS = 28
_IP_MINTTL, _MAX_TTL, _MAX_SYN_RETRIES = 21, 255, 127
_ERROR_OF_STATE = {sockets.ESTABLISHED: errno.EISCONN, sockets.SYN_SENT: errno.EALREADY}
_ENDING_SIGNALS = sum(
    1 << each - 1 for each in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
)


class UnusedSockets:
    """These are the keeper's copies of the child's sockets that are neither bound nor connected yet.

    `pidfd_getfd` would make them needless, but Docker refuses that call.
    """

    def __init__(self) -> None:
        self._by_inode: dict[int, _socket.socket] = {}

    def create(self, family: int, kind: int) -> OpenedFile | int:
        """Answer a `socket` call."""
        try:
            descriptor = os.dup((sock := _loopback_socket(family, kind)).fileno())
        except OSError as error:
            return -(error.errno or errno.EIO)
        self._by_inode[os.fstat(descriptor).st_ino] = sock
        if len(self._by_inode) > MAX_UNUSED_SOCKETS:
            self._by_inode.pop(next(iter(self._by_inode))).close()
        return OpenedFile(descriptor, kind & _socket.SOCK_CLOEXEC)

    def take(self, request: Notification) -> "_socket.socket | None":
        """Remove the socket that a call is about, since a copy would keep it open after the child's close."""
        try:
            return self._by_inode.pop(_inode(request), None)
        except OSError:
            return None


def _inode(request: Notification) -> int:
    return os.stat(f"/proc/{request.thread}/fd/{_descriptor(request)}").st_ino


def _descriptor(request: Notification) -> int:
    return int(request.arguments[0] & 0xFFFFFFFF)


def _loopback_socket(family: int, kind: int = _socket.SOCK_STREAM) -> "_socket.socket":
    """Make a socket that only loopback can reach, whatever it binds to. No child can undo that."""
    sock = _socket.socket(family, kind)
    sock.setsockopt(_socket.SOL_SOCKET, _socket.SO_BINDTODEVICE, b"lo")
    return sock


def outward_address(request: Notification, config: KeeperConfig) -> Address | None:
    """Return where a `connect` leads, unless it stays inside the sandbox."""
    number, pointer = _descriptor(request), request.arguments[1]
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


def connect(request: Notification, sock: "_socket.socket | None", address: Address, channel: int) -> None:
    """Answer a `connect` once the host has made the connection or refused it, which may take minutes."""
    try:
        flags = int(_field(f"/proc/{request.thread}/fdinfo/{_descriptor(request)}", b"flags:"), 8)
        sock = sock or _replace_socket(request, flags)
        error = _connect(request, sock, address, channel, not flags & os.O_NONBLOCK)
    except OSError as failure:
        error = failure.errno or errno.EIO
    if sock:
        sock.close()
    request.respond(-error)


def _replace_socket(request: Notification, flags: int) -> "_socket.socket":
    """Give the caller a new socket in place of one that it has bound, or has failed to connect."""
    if error := _ERROR_OF_STATE.get(sockets.state(request.thread, _inode(request))):
        raise OSError(error, "")
    sock = _loopback_socket(_socket.AF_INET)
    if (request.install_file(OpenedFile(sock.fileno(), flags, [_descriptor(request)])) or 0) < 0:
        raise OSError(errno.EMFILE, "")
    return sock


def _connect(
    request: Notification, sock: "_socket.socket", address: Address, channel: int, is_blocking: bool
) -> int:
    far, silent = _silent_port()
    outcome, theirs = _socket.socketpair()
    try:
        _start_connecting(sock, far.getsockname()[1])
        label = sockets.label(*address, sock.getsockname()[1])
        sockets.send_sockets(channel, label, far, silent, theirs)
        if (error := _wait_for(outcome, request, is_blocking)) not in (0, errno.EINPROGRESS):
            _stop_connecting(sock)
        return error
    finally:
        os.set_blocking(sock.fileno(), is_blocking)
        outcome.close()


def _silent_port() -> "tuple[_socket.socket, _socket.socket]":
    """Return a socket, and a listener on its port that keeps the kernel from answering a connection."""
    far, silent = _loopback_socket(_socket.AF_INET), _loopback_socket(_socket.AF_INET)
    for each in (far, silent):
        each.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
    silent.bind(("127.0.0.1", 0))
    far.bind(silent.getsockname())
    silent.setsockopt(_socket.IPPROTO_IP, _IP_MINTTL, _MAX_TTL)
    silent.listen()
    return far, silent


def _start_connecting(sock: "_socket.socket", port: int) -> None:
    if is_ipv6 := sock.family == _socket.AF_INET6:
        sock.setsockopt(_socket.IPPROTO_IPV6, _socket.IPV6_V6ONLY, 0)
    sock.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
    sock.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_SYNCNT, _MAX_SYN_RETRIES)
    sock.setblocking(False)
    if (
        error := sock.connect_ex(("::ffff:127.0.0.1" if is_ipv6 else "127.0.0.1", port))
    ) != errno.EINPROGRESS:
        raise OSError(error, "")


def _stop_connecting(sock: "_socket.socket") -> None:
    try:  # noqa: SIM105 - contextlib is slow to import.
        sock.shutdown(_socket.SHUT_RDWR)
    except OSError:  # The attempt has ended by itself.
        pass


def _wait_for(outcome: "_socket.socket", request: Notification, is_blocking: bool) -> int:
    """Return the `connect`'s errno, or 0. While this waits, no signal's handler can run in the caller."""
    deadline = time.monotonic() + MAX_STALL_SECONDS
    outcome.settimeout(SIGNAL_CHECK_SECONDS)
    while is_blocking or time.monotonic() < deadline:
        try:
            return (outcome.recv(1) or [errno.ENETUNREACH])[0]
        except TimeoutError:
            if int(_field(f"/proc/{request.thread}/status", b"ShdPnd:"), 16) & _ENDING_SIGNALS:
                return errno.EINTR
    return errno.EINPROGRESS


def _field(file: str, name: bytes) -> bytes:
    with open(file, "rb") as fields:
        return fields.read().partition(name)[2].split()[0]


def _parse_address(data: bytes) -> Address | None:
    family, port = struct.unpack_from("=H", data)[0], int.from_bytes(data[2:4])
    packed = {_socket.AF_INET: data[4:8], _socket.AF_INET6: data[8:24]}.get(family)
    return (_socket.inet_ntop(family, packed), port) if packed else None
