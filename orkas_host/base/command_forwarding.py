"""Where the host's folders are hidden, `orkas` hands its command to the `orkas exec` outside, and waits."""

import json
import os
import sys
from collections.abc import Sequence
from typing import NamedTuple

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.stored import read_stored

FORMAT = 1
FORWARDED = "ORKAS_FORWARDED"


class ProxyAddress(NamedTuple):
    address: str
    """An abstract socket's name, which an agent's own sandbox keeps its commands from, as it should."""
    key: str
    bridge_file: str
    agent: str


def proxy_address(folders: Folders) -> ProxyAddress | None:
    return (
        read_stored(folders.door, FORMAT, lambda fields: ProxyAddress(**fields))
        if folders.door.exists()
        else None
    )


def exit_if_forwarded(arguments: Sequence[str]) -> None:
    """The commands that start the caller's own program stay inside."""
    stays = arguments[:1] in (["exec"], ["dispatch"]) or arguments[:2] == ["pkg", "exec"]
    if not stays and (door := proxy_address(Folders.of_user())):
        try:
            sys.exit(_forward(door, arguments))
        except KeyboardInterrupt:
            sys.exit(130)
        except (OSError, ValueError):
            sys.exit(
                "Error: orkas cannot be reached from here, which may be the agent's own sandbox. "
                "Use the bridge's tools, or give the user this command to run."
            )


def require_callers_own() -> None:
    """Before starting a program of the caller's, which must not come to run outside."""
    if FORWARDED in os.environ:
        raise OrkasError("refused", "Give this command without options before its name.")


def _forward(door: ProxyAddress, arguments: Sequence[str]) -> int:
    import socket

    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(f"\0{door.address}")
        socket.send_fds(connection, [door.key.encode()], [0, 1, 2])
        connection.sendall(json.dumps({"arguments": arguments, "folder": os.getcwd()}).encode() + b"\n")
        return int(connection.recv(16))
