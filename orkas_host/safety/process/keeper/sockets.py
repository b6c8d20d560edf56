"""Create sockets for the host. A socket stays in the network where it was made, whoever then uses it."""

import _socket

from orkas_host.safety.process.keeper import os, struct

IPV4, IPV6 = b"4", b"6"


def send_requested_socket(channel: int) -> bool:
    """Send a new socket of the family that is asked for. Return whether the channel is still open."""
    try:
        if request := os.read(channel, 1):
            _send(channel, _socket.socket(_socket.AF_INET6 if request == IPV6 else _socket.AF_INET))
    except OSError:
        return False
    return bool(request)


def send_listener(channel: int, port: int) -> None:
    listener = _socket.socket()
    try:
        listener.bind(("127.0.0.1", port))
        listener.listen()
        _send(channel, listener)
    except OSError:
        os.write(channel, b"-")


def _send(channel: int, new_socket: "_socket.socket") -> None:
    sender = _socket.socket(fileno=os.dup(channel))
    sender.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", new_socket.fileno()))])
    sender.close()
    new_socket.close()
