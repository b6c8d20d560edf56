"""Lets a relay join the run of an `orkas exec`, using the standard library alone.

The bridge file names a socket of that process, which answers the run's token with a connection to the
service. So the file stays valid however often the service restarts, and `exec` copies no message.
"""

import json
import os
import socket
from pathlib import Path

from orkas_bridge.client import connect_if_owned, parse_reply
from orkas_bridge.errors import BridgeError
from orkas_bridge.names import FILE_VARIABLE

FORMAT = 2

_MAX_REPLY = 1 << 16
_ADVICE = "Start the agent again with `orkas exec`."


def write_bridge_file(path: Path, address: Path, token: str) -> None:
    with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        json.dump({"format": FORMAT, "socket": str(address), "token": token}, file)


def join_run(bridge_file: str) -> socket.socket:
    try:
        return _ask_for_connection(*_read(bridge_file))
    except (FileNotFoundError, ConnectionError) as error:
        raise BridgeError("run_ended", f"The run in {FILE_VARIABLE} has ended. {_ADVICE}") from error


def _read(bridge_file: str) -> tuple[str, str]:
    try:
        with open(bridge_file, "rb") as file:
            fields = json.load(file)
        if fields["format"] != FORMAT:
            message = f"{bridge_file} is from another version of orkas-host than this bridge. {_ADVICE}"
            raise BridgeError("bad_bridge_file", message)
        return fields["socket"], fields["token"]
    except (KeyError, TypeError, ValueError) as error:
        raise BridgeError("bad_bridge_file", f"{bridge_file} is not a file from `orkas exec`.") from error


def _ask_for_connection(address: str, token: str) -> socket.socket:
    """Wait without a deadline, since `exec` has its own for a service that does not start or answer."""
    with socket.socket(socket.AF_UNIX) as connection:
        connect_if_owned(connection, address)
        connection.sendall(json.dumps({"token": token}).encode() + b"\n")
        line, descriptors, *_ = socket.recv_fds(connection, _MAX_REPLY, 1)
    parse_reply(line)
    if not descriptors:
        raise BridgeError("no_connection", "This system did not let `orkas exec` pass on a connection.")
    return socket.socket(fileno=descriptors[0])
