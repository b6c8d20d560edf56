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
FORWARDED_VARIABLE = "ORKAS_FORWARDED"


class ProxyAddress(NamedTuple):
    address: str
    """This names an abstract socket, which an agent's own sandbox rightly keeps its commands from."""
    key: str
    bridge_file: str
    agent: str


def proxy_address(folders: Folders) -> ProxyAddress | None:
    if not folders.command_proxy_file.exists():
        return None
    return read_stored(folders.command_proxy_file, FORMAT, lambda fields: ProxyAddress(**fields))


def exit_if_forwarded(arguments: Sequence[str]) -> None:
    """Forward the command if there is a proxy, unless it starts a program of the caller's own."""
    runs_locally = arguments[:1] in (["exec"], ["dispatch"]) or arguments[:2] == ["pkg", "exec"]
    if not runs_locally and (proxy := proxy_address(Folders.for_user())):
        try:
            sys.exit(_forward(proxy, arguments))
        except KeyboardInterrupt:
            sys.exit(130)
        except (OSError, ValueError):
            sys.exit(
                "Error: orkas cannot be reached from here, which may be the agent's own sandbox. "
                "Use the bridge's tools, or give the user this command to run."
            )


def refuse_if_forwarded() -> None:
    """Refuse a forwarded command, since the caller's own program must not start outside its sandbox."""
    if FORWARDED_VARIABLE in os.environ:
        raise OrkasError("refused", "Give this command without options before its name.")


def _forward(proxy: ProxyAddress, arguments: Sequence[str]) -> int:
    import socket

    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(f"\0{proxy.address}")
        socket.send_fds(connection, [proxy.key.encode()], [0, 1, 2])
        connection.sendall(json.dumps({"arguments": arguments, "folder": os.getcwd()}).encode() + b"\n")
        return int(connection.recv(16))
