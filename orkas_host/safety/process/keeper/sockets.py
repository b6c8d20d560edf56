"""Create sockets for the host. A socket stays in the network where it was made, whoever then uses it."""

import _socket
import sys

from orkas_host.safety.process.keeper import os, struct

IPV4, IPV6 = b"4", b"6"
PROXY_PORT = 61080
"""On Linux a child finds the proxy here. Nothing listens on the machine's own port of that number."""
ESTABLISHED, SYN_SENT, _LISTENING = "01", "02", "0A"


def send_requested_socket(channel: int) -> bool:
    """Send a new socket of the family that is asked for. Return whether the channel is still open."""
    try:
        if request := os.read(channel, 1):
            send_sockets(
                channel, b".", _socket.socket(_socket.AF_INET6 if request == IPV6 else _socket.AF_INET)
            )
    except OSError:
        return False
    return bool(request)


def send_listener(channel: int, port: int) -> None:
    listener = _socket.socket()
    try:
        listener.bind(("127.0.0.1", port))
        listener.listen(1024)
        send_sockets(channel, b".", listener)
    except OSError:
        os.write(channel, b"-")


def send_proxy_listener(channel: int, port: int) -> None:
    """Have the host's proxy answer on a port. A privileged one stays closed."""
    listener = _socket.socket()
    try:
        listener.bind(("127.0.0.1", port))
    except OSError:
        return
    listener.listen(1024)
    send_sockets(channel, label("127.0.0.1", port), listener)


def label(host: str, port: int, client_port: int = 0) -> bytes:
    """Name where a listener or a connection leads. Only a connection has a `client_port`."""
    return f"{host} {port} {client_port}".encode()


def send_sockets(channel: int, message: bytes, *handed: "_socket.socket") -> None:
    """Hand sockets over to the host, and close them here."""
    sender = _socket.socket(fileno=os.dup(channel))
    try:
        numbers = b"".join(struct.pack("i", each.fileno()) for each in handed)
        sender.sendmsg([message], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, numbers)])
    finally:
        for each in (sender, *handed):
            each.close()


def is_tcp(process: int, descriptor: int) -> bool:
    path = f"/proc/{process}/fd/{descriptor}"
    try:
        return sys.platform == "linux" and os.getxattr(path, "system.sockprotoname").startswith(b"TCP")
    except OSError:
        return False


def listeners(process: int | str) -> list[tuple[str, int, int]]:
    """Return the address, the port and the inode of each listener in a process's network, IPv4's last."""
    found = []
    for table, family in (("tcp6", _socket.AF_INET6), ("tcp", _socket.AF_INET)):
        for fields in (row for row in _rows(process, table) if row[3] == _LISTENING):
            address, _, port = fields[1].partition(":")
            words = (int(address[at : at + 8], 16) for at in range(0, len(address), 8))
            host = _socket.inet_ntop(family, b"".join(struct.pack("=I", word) for word in words))
            found.append((host, int(port, 16), int(fields[9])))
    return found


def state(process: int, inode: int) -> str:
    rows = (*_rows(process, "tcp"), *_rows(process, "tcp6"))
    return next((row[3] for row in rows if row[9] == str(inode)), "")


def _rows(process: int | str, table: str) -> list[list[str]]:
    try:
        with open(f"/proc/{process}/net/{table}", "rb") as lines:
            return [line.decode().split() for line in lines]
    except FileNotFoundError:
        return []
