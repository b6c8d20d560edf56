"""The per-user service: the Host on an owner-only Unix socket.

Each instance has a socket of its own, and the newest to publish its address gets the new clients. One
that is replaced, as by an upgrade, serves the runs that it has and then exits.
"""

import logging
import math
import os
import signal
import sys
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import anyio
from anyio.to_thread import run_sync

from orkas_bridge.connection import CLOSED_ERRORS, Connection, listen
from orkas_bridge.endpoint import BridgeEndpoint
from orkas_bridge.errors import BridgeError
from orkas_bridge.tokens import matches_secret, new_secret
from orkas_host import __version__
from orkas_host.app.host import Host
from orkas_host.base.diagnostics import write_diagnostic
from orkas_host.base.errors import OrkasError, code_of, describe_error
from orkas_host.base.folders import Folders
from orkas_host.base.masking import masked
from orkas_host.base.settings import SERVICE_IDLE_SECONDS
from orkas_host.client.address import ServiceAddress, newest_address, publishing, this_build
from orkas_host.client.requests import FOR_CONVERSATION, TOO_LIMITED
from orkas_host.client.sockets import instance_socket
from orkas_host.packages.hooks import add_missing_hooks
from orkas_host.safety.permissions.callers import find_agent_pid
from orkas_host.safety.permissions.runs import Run, parse_agent_name
from orkas_host.safety.process.inherited_limits import InheritedLimits, lift_soft_limits
from orkas_host.safety.process.unsupervised import ask_about_interrupted
from orkas_host.safety.sandbox.temp_folders import reclaim
from orkas_host.safety.vault.keys import PASSPHRASE
from orkas_host.safety.vault.store import Vault
from orkas_host.service.handlers import RequestHandlers
from orkas_host.service.host_capabilities import HostCapabilities

FIRST_CLIENT_SECONDS = 10
CHECK_SECONDS = 0.5

log = logging.getLogger("orkas_host.service")


class Service:
    def __init__(self, host: Host, socket: Path) -> None:
        self._host = host
        self._address = ServiceAddress(str(socket), new_secret(), os.getpid(), this_build())
        self._endpoint = BridgeEndpoint(__version__)
        self._idle_seconds = SERVICE_IDLE_SECONDS.read(host.folders)
        self._exit_at = time.monotonic() + max(self._idle_seconds, FIRST_CLIENT_SECONDS)
        self._clients = 0
        self._stopping = anyio.Event()

    async def serve(self) -> None:
        async with anyio.create_task_group() as tasks:
            listener = await listen(
                self._address.socket, lambda new: tasks.start_soon(self._serve_client, new)
            )
            tasks.start_soon(self._stop_on_signal)
            tasks.start_soon(self._host.reflector.in_background)
            with publishing(self._host.folders, self._address):
                _signal_ready()
                log.info("Version %s has started", __version__)
                while not (self._stopping.is_set() or self._should_exit()):
                    with anyio.move_on_after(CHECK_SECONDS):
                        await self._stopping.wait()
            listener.close()
            self._endpoint.close()
            tasks.cancel_scope.cancel()

    def _should_exit(self) -> bool:
        if self._host.conversations.working or self._host.reflector.lock.locked():
            self._exit_at = time.monotonic() + self._idle_seconds
            return False
        return not self._clients and (time.monotonic() > self._exit_at or not self._is_reachable())

    def _is_reachable(self) -> bool:
        return newest_address(self._host.folders) == self._address and os.path.exists(self._address.socket)

    async def _stop_on_signal(self) -> None:
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            await anext(signals)
        self._stopping.set()

    async def _serve_client(self, connection: Connection) -> None:
        self._clients += 1
        try:
            with closing(connection), suppress(*CLOSED_ERRORS):
                await self._handle(connection)
        except Exception:
            log.exception("A connection failed")
        finally:
            self._clients -= 1
            self._exit_at = time.monotonic() + self._idle_seconds

    async def _handle(self, connection: Connection) -> None:
        try:
            hello = await connection.read_handshake()
            if not matches_secret(hello.get("key"), self._address.key):
                raise BridgeError("bad_key", "The service does not know this client.")
            await self._dispatch(connection, hello)
        except (BridgeError, OrkasError) as error:
            await connection.reply({"error": {"code": error.code, "message": masked(str(error))}})

    async def _dispatch(self, connection: Connection, request: Mapping[str, Any]) -> None:
        if FOR_CONVERSATION in request and not self._host.conversations.is_open(request[FOR_CONVERSATION]):
            raise BridgeError("not_open", "This service does not have that conversation open.")
        if self._is_too_limited_for(request):
            raise BridgeError(TOO_LIMITED, "The service runs under a stricter nice value or ulimit.")
        match request:
            case {"do": "open_run", "run": str(id), "pid": int(), "is_bridge": bool(), "attachments": list()}:
                pid = find_agent_pid(request["pid"]) if request["is_bridge"] else request["pid"]
                run = _parse_run(request, parse_agent_name(request["agent"]), pid)
                await self._hold_run(connection, replace(run, id=id, is_locked_by_client=True))
            case {"do": "attach", "run": str(id)}:
                await self._endpoint.attach(connection, id)
            case {"do": "operation", "operation": dict(operation)}:
                await self._run_operation(connection, _parse_run(request, request["agent"], None), operation)
            case {"do": "unlock", "passphrase": str(passphrase)}:
                await run_sync(Vault(self._host.folders, {PASSPHRASE: passphrase}).unlock)
                self._idle_seconds = math.inf  # Exiting would lock it again.
                await connection.reply({})
            case {"do": "stop"}:
                await connection.reply({})
                connection.stay_open_until_exit()
                self._stopping.set()
            case _:
                await connection.reply(await self._answer(request))

    async def _answer(self, request: Mapping[str, Any]) -> Mapping[str, object]:
        """Answer a request that needs no run."""
        tools, conversations = self._host.tools, self._host.conversations
        match request:
            case {"do": "status"}:
                return {
                    "pid": os.getpid(),
                    "version": __version__,
                    "runs": self._endpoint.agents,
                    "connectors": tools.pool.running,
                    "conversations": conversations.working,
                    "jobs": tools.running_jobs(),
                }
            case {"do": "streamed", "conversation": str(id)}:
                return {"streamed": conversations.streamed(id)}
            case {"do": "stop_job", "job": str(key)}:
                await tools.stop_job(key)
                return {}
        raise BridgeError("bad_request", "The service does not know this request. Upgrade orkas-host.")

    def _is_too_limited_for(self, request: Mapping[str, Any]) -> bool:
        """A service that holds a passphrase serves the client anyway, since no other could take that over."""
        if "inherited" not in request or FOR_CONVERSATION in request or self._idle_seconds == math.inf:
            return False
        return not InheritedLimits.current().can_pass_on(InheritedLimits(*request["inherited"]))

    async def _hold_run(self, connection: Connection, run: Run) -> None:
        # A member's turn ends with this service, and another would serve its run without the turn's guards.
        may_reopen = self._host.services.member_sessions.find_by_pid(run.pid) is None
        with self._host.open_run(run) as pipeline:
            log.info("Run %s of %s has opened", run.id, run.agent)
            capabilities = HostCapabilities(self._host, run, pipeline)
            await self._endpoint.serve_run(connection, run.id, run.agent, capabilities, may_reopen=may_reopen)
        log.info("Run %s has ended", run.id)

    async def _run_operation(self, connection: Connection, run: Run, operation: Mapping[str, Any]) -> None:
        async def reply(fields: Mapping[str, Any]) -> None:
            with suppress(*CLOSED_ERRORS):  # The client may leave at any time.
                await connection.reply(fields)

        async def handle() -> None:
            asking = replace(run, can_ask=operation.get("can_ask", True), is_command=True)
            handlers = RequestHandlers(self._host, asking, lambda event: reply({"event": event}))
            try:
                outcome = {"result": await handlers.handle(operation)}
            except Exception as error:
                outcome = {
                    "error": {
                        "code": code_of(error),
                        "message": masked(self._host.tools.describe_failure(error)),
                    }
                }
            await reply(outcome)

        await connection.reply({})
        await connection.wait_for_line()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(handle)
            await connection.wait_closed()
            tasks.cancel_scope.cancel()


class _DiagnosticsHandler(logging.Handler):
    def __init__(self, folders: Folders) -> None:
        super().__init__()
        self._folders = folders

    def emit(self, record: logging.LogRecord) -> None:
        write_diagnostic(self._folders, "service", self.format(record))


def _parse_run(request: Mapping[str, Any], agent: str, pid: int | None) -> Run:
    return Run(
        agent,
        Path(request["workspace"]),
        request["environment"],
        request["umask"],
        tuple(request["attachments"]),
        pid,
        inherited=InheritedLimits(*request["inherited"]) if "inherited" in request else None,
    )


def _signal_ready() -> None:
    """Close stderr, which the client that has started the service reads until then."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stderr.fileno())


async def _serve(folders: Folders) -> None:
    reclaim(folders)
    ask_about_interrupted(folders)
    with suppress(OSError):  # Packages from an earlier version have no hook.
        add_missing_hooks(folders)
    with instance_socket(folders) as socket:
        async with Host(folders) as host:
            try:
                await Service(host, socket).serve()
            except* OSError as failures:  # The client must be able to name a full disk.
                raise failures.exceptions[0] from None


def main() -> None:
    # Nothing of whichever client started the service may reach other clients' scripts.
    os.umask(0o077)
    lift_soft_limits()
    for number in (signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    folders = Folders(*map(Path, sys.argv[1:]))
    logging.basicConfig(handlers=[_DiagnosticsHandler(folders)], format="%(levelname)s %(name)s: %(message)s")
    log.setLevel(logging.INFO)
    for name in ("client", "mcp.client"):  # They quote what servers send. Callers are told of each failure.
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        anyio.run(_serve, folders)
    except (OrkasError, OSError) as error:
        sys.exit(describe_error(error).rstrip("."))
    except Exception:
        log.exception("The service failed")
        raise
