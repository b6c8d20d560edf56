"""Talking to the service, and starting it when there is none. The relay imports this, so it stays light."""

import json
import os
import socket
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from orkas_bridge.bridge_file import join_run
from orkas_bridge.client import REPLY_SECONDS, connect_and_handshake
from orkas_bridge.errors import BridgeError
from orkas_bridge.names import FILE_VARIABLE
from orkas_host.base.diagnostics import write_diagnostic
from orkas_host.base.errors import OrkasError, code_of, describe_error
from orkas_host.base.folders import Folders, current_umask
from orkas_host.base.locks import locked
from orkas_host.client.address import ServiceAddress, instances, newest_address, this_build
from orkas_host.safety.permissions.run_locks import CONVERSATION_VARIABLE, holding_run_lock, new_run_id
from orkas_host.safety.process.inherited_limits import InheritedLimits

TOO_LIMITED = "too_limited"
"""A service gives this error if it could not pass the client's resource limits on to scripts."""
FOR_CONVERSATION = "for_conversation"
"""Only the service that has this conversation open takes a request with this key, whatever its limits."""

Fields = Mapping[str, Any]


class ServiceConnection(NamedTuple):
    connection: socket.socket
    reply: dict[str, Any]
    address: ServiceAddress


class RunHandle:
    """This process holds the run, and opens it in another service when the first has gone."""

    def __init__(self, folders: Folders, request: Fields) -> None:
        self._folders = folders
        self._request = request
        self._real_paths = {
            path: os.path.realpath(path) for path in (request["workspace"], *request["attachments"])
        }
        self._lock = threading.Lock()
        self._is_loaded = False
        self._service = _send_or_start(folders, request)
        self._may_reopen: bool = self._service.reply["may_reopen"]

    def connect(self) -> socket.socket:
        """Return a new connection on which the service speaks MCP for this run."""
        try:
            with self._lock:
                return self._attach() or self._reopen()
        except (OrkasError, OSError) as error:
            raise BridgeError(code_of(error), describe_error(error)) from error

    def has_been_loaded(self) -> bool:
        """Return whether an agent has asked this run's bridge for its tools."""
        with self._lock:
            self._check_loaded()
            return self._is_loaded

    def close(self) -> None:
        with self._lock:
            self._may_reopen = False
            _disconnect(self._service.connection)

    def _attach(self) -> socket.socket | None:
        with suppress(BridgeError):  # A service that is stopping has dropped its runs.
            if service := _send(self._service.address, {"do": "attach", "run": self._request["run"]}):
                return service.connection
        return None

    def _reopen(self) -> socket.socket:
        if not self._may_reopen:
            raise OrkasError("run_ended", "The run has ended.")
        self._require_same_paths()
        self._check_loaded()
        _disconnect(self._service.connection)
        # After a `renice`, no service that this process starts could pass on its earlier limits.
        request = {**self._request, "inherited": InheritedLimits.current()}
        self._service = _send_or_start(self._folders, request)
        write_diagnostic(
            self._folders, "client", f"opened run {self._request['run']} again, since its service had gone"
        )
        if connection := self._attach():
            return connection
        raise OrkasError("service_stopped", "The service stopped again as soon as it had started.")

    def _require_same_paths(self) -> None:
        """A new service resolves the paths anew, so a link that a script has made could widen the run."""
        for path, real in self._real_paths.items():
            if os.path.realpath(path) != real:
                message = f"{path} leads elsewhere than when this run began. Start the agent again."
                raise OrkasError("path_changed", message)

    def _check_loaded(self) -> None:
        """The only line that the service sends to a run's opener says that the tools were listed."""
        with suppress(OSError):
            if self._service.connection.recv(64, socket.MSG_DONTWAIT):
                self._is_loaded = True


@contextmanager
def open_run(
    folders: Folders, agent: str, workspace: Path, attachments: Sequence[str] = (), *, is_bridge: bool = False
) -> Iterator[RunHandle]:
    """Hold a run open.

    The agent is whatever this process starts or, if it `is_bridge`, whatever has started it.
    """
    id = new_run_id()
    request = {
        "do": "open_run",
        "run": id,
        **_run_fields(agent, workspace, attachments),
        "is_bridge": is_bridge,
    }
    with holding_run_lock(folders, id), closing(RunHandle(folders, request)) as run:
        write_diagnostic(folders, "client", f"opened a run of {agent} in {workspace}")
        yield run


def run_operation(
    folders: Folders,
    caller: str,
    workspace: Path,
    operation: Fields,
    on_event: Callable[[Fields], None],
    attachments: Sequence[str] = (),
    conversation: str | None = None,
) -> Fields:
    """Have the service run an operation. It is cancelled if this process ends, or `on_event` raises."""
    request = {"do": "operation", **_run_fields(caller, workspace, attachments), "operation": operation}
    connection = (
        _send_to_conversations_service(folders, conversation, request) or _send_or_start(folders, request)
    ).connection
    with connection, connection.makefile("rb") as lines, suppress(ConnectionError):
        connection.sendall(b"\n")  # Nothing may follow the handshake's reply until that has been read.
        for line in lines:
            match json.loads(line) if line.endswith(b"\n") else None:
                case {"result": dict(result)}:
                    return result
                case {"error": {"code": code, "message": message}}:
                    raise OrkasError(code, message)
                case {"event": event}:
                    on_event(event)
    raise OrkasError(
        "service_stopped", "The service stopped meanwhile, so a call may or may not have been made."
    )


def start(folders: Folders) -> None:
    """Start the service, unless it is running."""
    _send_or_start(folders, {"do": "status"}).connection.close()


def unlock(folders: Folders, passphrase: str) -> None:
    request = {"do": "unlock", "passphrase": passphrase, "inherited": InheritedLimits.current()}
    _send_or_start(folders, request).connection.close()


def status(folders: Folders) -> dict[str, Any] | None:
    """Return the newest service's status, with the work of those that it has replaced."""
    replies = _replies_to(folders, {"do": "status"})
    work = {
        key: [each for reply in replies for each in reply.get(key, ())]
        for key in ("runs", "connectors", "conversations", "jobs")
    }
    return replies[0] | work if replies else None


def streamed_replies(folders: Folders, conversation: str) -> dict[str, str]:
    """Return each actor's unfinished reply. This starts no service."""
    with suppress(BridgeError):  # A service that an upgrade has replaced may not know the request.
        replies = _replies_to(folders, {"do": "streamed", "conversation": conversation})
        return {actor: text for reply in replies for actor, text in reply["streamed"].items()}
    return {}


def stop_job(folders: Folders, key: str) -> None:
    _replies_to(folders, {"do": "stop_job", "job": key})


def _replies_to(folders: Folders, request: Fields) -> list[dict[str, Any]]:
    services = _send_to_all(folders, request)
    for service in services:
        service.connection.close()
    return [service.reply for service in services]


def stop(folders: Folders) -> bool:
    """End the service, any that it has replaced, and the calls in flight. Return whether one was running."""
    services = _send_to_all(folders, {"do": "stop"})
    for service in services:
        _disconnect(service.connection)
    return bool(services)


def _send_to_all(folders: Folders, request: Fields) -> list[ServiceConnection]:
    """The newest service's reply comes first."""
    addresses = {each.pid: each for each in (newest_address(folders), *instances(folders)) if each}
    return [service for address in addresses.values() if (service := _send(address, request))]


def _run_fields(agent: str, workspace: Path, attachments: Sequence[str] = ()) -> Fields:
    return {
        "agent": agent,
        "workspace": str(workspace),
        "environment": dict(os.environ),
        "umask": current_umask(),
        "inherited": InheritedLimits.current(),
        "attachments": list(attachments),
        "pid": os.getpid(),
    }


def _send_or_start(folders: Folders, request: Fields) -> ServiceConnection:
    return (
        _send_to_conversations_service(folders, os.environ.get(CONVERSATION_VARIABLE), request)
        or _send_to_newest(folders, request)
        or _start_through_exec(folders, request)
        or _start_and_send(folders, request)
    )


def _send_to_conversations_service(
    folders: Folders, conversation: str | None, request: Fields
) -> ServiceConnection | None:
    """A service that has been replaced goes on with the conversations that it has open."""
    for address in instances(folders) if conversation else ():
        with suppress(BridgeError):
            if service := _send(address, {**request, FOR_CONVERSATION: conversation}):
                return service
    return None


def _start_through_exec(folders: Folders, request: Fields) -> ServiceConnection | None:
    """A service that a command under `orkas exec` started itself would be ended with that command."""
    if bridge_file := os.environ.get(FILE_VARIABLE):
        with suppress(BridgeError, OSError), join_run(bridge_file):
            return _send_to_newest(folders, request)
    return None


def _start_and_send(folders: Folders, request: Mapping[str, object]) -> ServiceConnection:
    from orkas_host.safety.process.spawn import start_service

    with locked(folders.locks / "service"):
        if service := _send_to_newest(folders, request):  # Another client has started it while we waited.
            return service
        stderr = start_service(["orkas_host.service.main", *map(str, folders)], os.environ)
        write_diagnostic(
            folders, "client", f"started the service{f', which said: {stderr}' if stderr else ''}"
        )
        if service := _send(newest_address(folders), request):
            return service
    raise OrkasError(
        "service_failed", f"The service did not start: {stderr or 'it exited'}. Its log is in {folders.logs}."
    )


def _send_to_newest(folders: Folders, request: Mapping[str, object]) -> ServiceConnection | None:
    address = newest_address(folders)
    try:
        return _send(address, request) if address and address.build >= this_build() else None
    except BridgeError as error:
        if error.code != TOO_LIMITED:
            raise
        return None


def _send(address: ServiceAddress | None, request: Mapping[str, object]) -> ServiceConnection | None:
    if address is None:
        return None
    try:
        return ServiceConnection(
            *connect_and_handshake(address.socket, {"key": address.key, **request}), address
        )
    except ConnectionError:
        return None
    except TimeoutError as error:
        message = f"The service does not answer. End it with `kill -9 {address.pid}`; it restarts on demand."
        raise OrkasError("service_stuck", message) from error


def _disconnect(connection: socket.socket) -> None:
    """The service closes its end once it has finished with the request."""
    with connection, suppress(OSError):
        connection.settimeout(REPLY_SECONDS)
        connection.shutdown(socket.SHUT_WR)
        while connection.recv(64):
            pass
