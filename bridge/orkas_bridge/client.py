"""Connects to the service's socket and exchanges the handshake, using the standard library alone."""

import json
import os
import socket
from collections.abc import Mapping
from typing import Any

from orkas_bridge.errors import BridgeError

REPLY_SECONDS = 30


def connect_and_handshake(path: str, hello: Mapping[str, object]) -> tuple[socket.socket, dict[str, Any]]:
    """Connect, send `hello` and read the reply. Raise `ConnectionError` if no service of ours is there."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(REPLY_SECONDS)
        connect_if_owned(connection, path)
        connection.sendall(json.dumps(hello).encode() + b"\n")
        with connection.makefile("rb") as replies:
            reply = parse_reply(replies.readline())
    except BaseException:
        connection.close()
        raise
    connection.settimeout(None)
    return connection, reply


def parse_reply(line: bytes) -> dict[str, Any]:
    if not line.endswith(b"\n"):
        raise ConnectionResetError("the service closed the connection")
    reply: dict[str, Any] = json.loads(line)
    if "error" in reply:
        raise BridgeError(reply["error"]["code"], reply["error"]["message"])
    return reply


def connect_if_owned(connection: socket.socket, path: str) -> None:
    try:
        # After a reboot, another user could have taken a path under /tmp.
        if os.stat(os.path.dirname(path)).st_uid != os.getuid():
            raise ConnectionRefusedError("the socket belongs to another user")
        connection.connect(path)
    except FileNotFoundError as error:
        raise ConnectionRefusedError("the socket is gone") from error
