"""The socket on which `orkas exec` gives its agent's bridges their connections to the service."""

import json
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orkas_bridge.bridge_file import write_bridge_file
from orkas_bridge.client import REPLY_SECONDS
from orkas_bridge.errors import BridgeError
from orkas_bridge.relay import Connect
from orkas_bridge.tokens import matches_secret, new_secret
from orkas_host.client.sockets import temporary_socket
from orkas_host.operations.agent_runs.socket_threads import accepting

MAX_HELLO = 4096


@contextmanager
def serving_bridges(bridge_file: Path, connect: Connect) -> Iterator[Path]:
    """Write the bridge file, and yield the path of the socket that it names."""
    token = new_secret()
    with temporary_socket(bridge_file.parent) as path, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        path.chmod(0o600)
        write_bridge_file(bridge_file, path, token)
        with accepting(listener, lambda bridge: _serve(bridge, token, connect)):
            yield path


def _serve(bridge: socket.socket, token: str, connect: Connect) -> None:
    with bridge, suppress(OSError):
        try:
            if not matches_secret(_offered_token(bridge), token):
                message = "The token belongs to no run. Start the agent again with `orkas exec`."
                raise BridgeError("bad_token", message)
            with connect() as connection:
                socket.send_fds(bridge, [b"{}\n"], [connection.fileno()])
                bridge.recv(1)  # macOS may discard a socket in transit that nobody else holds open.
        except BridgeError as error:
            refusal = {"error": {"code": error.code, "message": str(error)}}
            bridge.sendall(json.dumps(refusal).encode() + b"\n")


def _offered_token(bridge: socket.socket) -> object:
    bridge.settimeout(REPLY_SECONDS)
    with bridge.makefile("rb") as lines, suppress(ValueError, RecursionError, LookupError, TypeError):
        return json.loads(lines.readline(MAX_HELLO))["token"]
    return None
