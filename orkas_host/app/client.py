"""Talking to the service, and starting it when there is none. The relay imports this, so it stays light."""

import json
import os
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from orkas_bridge.handshake import REPLY_SECONDS, greet
from orkas_host.app.address import Address, announced, this_build
from orkas_host.base.diagnostics import note
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.locks import locked

Fields = Mapping[str, Any]
Link = tuple[socket.socket, dict[str, Any]]


class OpenedRun:
    def __init__(self, connection: socket.socket, bridge_file: str) -> None:
        self.bridge_file = bridge_file
        self.socket: str = connection.getpeername()
        self._connection = connection

    def has_been_loaded(self) -> bool:
        """Whether an agent has asked this run's bridge for its tools."""
        with suppress(OSError):
            self._connection.settimeout(REPLY_SECONDS)
            self._connection.sendall(b"\n")
            return self._connection.recv(64) != b'{"loaded": false}\n'
        return True  # The service has gone, so nothing is known.


@contextmanager
def open_run(
    folders: Folders, agent: str, workspace: Path, attachments: Sequence[str] = (), *, is_bridge: bool = False
) -> Iterator[OpenedRun]:
    """Hold a run open.

    The agent is whatever this process starts or, if it `is_bridge`, whatever has started it.
    """
    request = {"do": "open_run", **_run(agent, workspace, attachments), "is_bridge": is_bridge}
    connection, reply = _ask_or_start(folders, request)
    note(folders, "client", f"opened a run of {agent} in {workspace}")
    try:
        yield OpenedRun(connection, reply["bridge_file"])
    finally:
        _hang_up(connection)


def run_errand(
    folders: Folders,
    caller: str,
    workspace: Path,
    errand: Fields,
    hear: Callable[[Fields], None],
    attachments: Sequence[str] = (),
) -> Fields:
    """Have the service do something. It gives up if this process goes away, or `hear` raises."""
    connection, _ = _ask_or_start(
        folders, {"do": "errand", **_run(caller, workspace, attachments), "errand": errand}
    )
    with connection, connection.makefile("rb") as lines, suppress(ConnectionError):
        connection.sendall(b"\n")  # Nothing may follow the handshake's reply until that has been read.
        for line in lines:
            match json.loads(line) if line.endswith(b"\n") else None:
                case {"result": dict(result)}:
                    return result
                case {"error": {"code": code, "message": message}}:
                    raise OrkasError(code, message)
                case {"event": event}:
                    hear(event)
    raise OrkasError(
        "service_stopped", "The service stopped meanwhile, so a call may or may not have been made."
    )


def start(folders: Folders) -> None:
    """Unless it is running."""
    _ask_or_start(folders, {"do": "status"})[0].close()


def unlock(folders: Folders, passphrase: str) -> None:
    _ask_or_start(folders, {"do": "unlock", "passphrase": passphrase})[0].close()


def status(folders: Folders) -> dict[str, Any] | None:
    link = _ask(announced(folders), {"do": "status"})
    if link:
        link[0].close()
    return link[1] if link else None


def stop(folders: Folders) -> bool:
    """End the service and its runs. False if none was running."""
    link = _ask(announced(folders), {"do": "stop"})
    if link:
        _hang_up(link[0])
    return link is not None


def _run(agent: str, workspace: Path, attachments: Sequence[str] = ()) -> Fields:
    os.umask(umask := os.umask(0o077))  # The only way to read it.
    return {
        "agent": agent,
        "workspace": str(workspace),
        "environment": dict(os.environ),
        "umask": umask,
        "attachments": list(attachments),
        "pid": os.getpid(),
    }


def _ask_or_start(folders: Folders, request: Fields) -> Link:
    return _ask_current(folders, request) or _start_and_ask(folders, request)


def _start_and_ask(folders: Folders, request: Mapping[str, object]) -> Link:
    from orkas_host.safety.spawn import start_service

    with locked(folders.locks / "service"):
        if link := _ask_current(folders, request):  # Another client has started it while we waited.
            return link
        said = start_service(["orkas_host.app.service_start", *map(str, folders)], os.environ)
        note(folders, "client", f"started the service{f', which said: {said}' if said else ''}")
        if link := _ask(announced(folders), request):
            return link
    raise OrkasError(
        "service_failed", f"The service did not start: {said or 'it exited'}. Its log is in {folders.logs}."
    )


def _ask_current(folders: Folders, request: Mapping[str, object]) -> Link | None:
    address = announced(folders)
    return _ask(address, request) if address and address.build >= this_build() else None


def _ask(address: Address | None, request: Mapping[str, object]) -> Link | None:
    if address is None:
        return None
    try:
        return greet(address.socket, {"key": address.key, **request})
    except ConnectionError:
        return None
    except TimeoutError as error:
        message = f"The service does not answer. End it with `kill -9 {address.pid}`; it restarts on demand."
        raise OrkasError("service_stuck", message) from error


def _hang_up(connection: socket.socket) -> None:
    """The service closes its end once it has finished with the request."""
    with connection, suppress(OSError):
        connection.settimeout(REPLY_SECONDS)
        connection.shutdown(socket.SHUT_WR)
        connection.recv(1)
