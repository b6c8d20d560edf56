"""Give one confined child its proxy, and serve the connections that its keeper hands over."""

import errno
import os
import shutil
import socket
import sys
import tempfile
import traceback
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import ExitStack, aclosing, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import anyio
import h11
from anyio.abc import SocketAttribute, SocketListener, TaskGroup
from anyio.to_thread import run_sync

from orkas_host.base.diagnostics import write_diagnostic
from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.safety.network.access import HostAccess, HostRefusedError
from orkas_host.safety.network.client_socket import AcceptedClient, Client, ConnectingClient, error_number
from orkas_host.safety.network.dialer import Dialer
from orkas_host.safety.network.fake_dns import RESOLVER_OPTIONS
from orkas_host.safety.network.hosts import Destination, normalized_host
from orkas_host.safety.network.port_forwarding import (
    CLOSE_ON_EXEC,
    STREAM_ERRORS,
    holds_port,
    listening_ports,
)
from orkas_host.safety.network.proxy import EgressProxy
from orkas_host.safety.process.keeper.sockets import PROXY_PORT
from orkas_host.safety.process.spawn import Command
from orkas_host.safety.sandbox.backends.bubblewrap import Bubblewrap
from orkas_host.safety.sandbox.backends.seatbelt import Seatbelt
from orkas_host.safety.sandbox.spec import Backend, Egress, SandboxSpec

if TYPE_CHECKING:
    from orkas_host.safety.network.interception import Interceptor

MAX_CONNECTIONS = 1000
RETRY_SECONDS = 0.1
LINGER_SECONDS = 5
"""What a child has sent just before its end gets this long to leave."""

_LOOPBACK = "localhost,127.0.0.1,::1"
_OTHER_SPELLINGS = {"npm_config_proxy": "http", "npm_config_https-proxy": "https", "npm_config_noproxy": "no"}


class ChildNetwork:
    """Start the child with `command` and `spec`, keep `serve` running beside it, and then call `close`."""

    def __init__(
        self,
        access: HostAccess,
        command: Command,
        spec: SandboxSpec,
        backend: Backend,
        pids: Callable[[], Collection[int]],
    ) -> None:
        """`pids` returns the ancestors of the child, and of the jobs whose servers it may reach."""
        self.access = access
        self._pids = pids
        self._resources = ExitStack()
        self._closing = anyio.Event()
        self._slots = anyio.Semaphore(MAX_CONNECTIONS)
        self._has_own_network = isinstance(backend, Bubblewrap)
        self._secrets = command.proxied
        self._channel, theirs = map(self._resources.enter_context, socket.socketpair(type=socket.SOCK_DGRAM))
        self._listener = self._listen() if isinstance(backend, Seatbelt) else None
        port = self._listener.getsockname()[1] if self._listener else PROXY_PORT
        users = _users_settings(command)
        self._interceptor: Interceptor | None = None
        trust = self._intercept(users, spec.temp) if self._secrets else {}
        self._proxy = EgressProxy(Dialer(access, users, self._own_ports), users, self._interceptor)
        kept = {name: value for name, value in command.variables.items() if name not in _OTHER_SPELLINGS}
        self.command = replace(command, variables=kept | _proxy_variables(port, backend) | trust)
        local_ports = () if backend.supervises else access.local_ports()
        self.spec = replace(spec, egress=Egress(theirs.fileno(), port, local_ports))

    async def serve(self) -> None:
        with self._resources:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._keep_doing, partial(self._take_from_keeper, tasks))
                if self._listener:
                    tasks.start_soon(
                        self._keep_accepting,
                        await SocketListener.from_socket(self._listener.dup()),
                        None,
                        tasks,
                    )
                await self._closing.wait()
                with anyio.move_on_after(LINGER_SECONDS):
                    while self._proxy.uploads:
                        await anyio.sleep(0.002)
                tasks.cancel_scope.cancel()

    def close(self) -> None:
        self._closing.set()

    def remarks(self, *, has_failed: bool) -> list[str]:
        """Return what has been refused or has failed since the last time."""
        remarks, sent = self.access.take_remarks(), self._interceptor.sent if self._interceptor else ()
        is_unused = self._secrets and self.access.has_connected and not sent
        return remarks or ([self._describe_stand_ins()] if has_failed and is_unused else [])

    def _describe_stand_ins(self) -> str:
        names = ", ".join(
            f"{each.name} (for {' '.join(each.hosts or ['any host'])})" for each in self._secrets
        )
        if self._interceptor and (ports := ", ".join(map(str, self._interceptor.withheld_from))):
            return f"Network: confined code listens on {ports}, so it got only stand-ins for {names}."
        problem = f"the code holds stand-ins for {names}, and no request to such a host had one."
        cases = "goes elsewhere, not over HTTPS, or by a client that ignores $SSL_CERT_FILE"
        command = f"{' '.join(self.access.owner.secret_command('NAME'))} --host HOST, or --plain"
        return f"Network: {problem} If a secret {cases}, the user can run: {command}"

    def _listen(self) -> socket.socket:
        return self._resources.enter_context(socket.create_server(("127.0.0.1", 0)))

    def _intercept(self, users: Mapping[str, str], temp: str) -> dict[str, str]:
        """Prepare to replace stand-ins, and return the variables by which the child trusts the proxy."""
        from orkas_host.safety.network.certificates import TRUST_VARIABLES, java_trust_store
        from orkas_host.safety.network.interception import Interceptor

        self._interceptor = interceptor = Interceptor(self.access, self._secrets, users)
        bundle = self._temporary_file(temp, interceptor.certificates_to_trust)
        for_wget = self._temporary_file(temp, os.fsencode(f"ca_certificate = {bundle}\n"))
        variables = dict.fromkeys(TRUST_VARIABLES, bundle) | {"WGETRC": for_wget}
        if shutil.which("java", path=users.get("PATH")):
            store = self._temporary_file(temp, java_trust_store(interceptor.certificates_to_trust))
            variables["JDK_JAVA_OPTIONS"] = f'"-Djavax.net.ssl.trustStore={store}"'
        return variables

    def _temporary_file(self, folder: str, content: bytes) -> str:
        descriptor, path = tempfile.mkstemp(prefix="trust-", dir=folder)
        self._resources.callback(_remove, path)
        with open(descriptor, "wb") as file:
            file.write(content)
        return path

    async def _own_ports(self) -> dict[int, str]:
        pids = () if self._has_own_network or sys.platform != "linux" else self._pids()
        return {port: host for pid in pids for port, host in (await run_sync(listening_ports, pid)).items()}

    async def _keep_doing(self, step: Callable[[], Awaitable[None]]) -> None:
        """Repeat a step. It may fail for want of descriptors, which must not end the service."""
        while True:
            try:
                await step()
            except (OSError, ValueError) as error:
                self.access.remark(None, f"the proxy could not take a connection: {describe_error(error)}")
                await anyio.sleep(RETRY_SECONDS)

    async def _take_from_keeper(self, tasks: TaskGroup) -> None:
        """Take a listener, or a connection together with the socket on which its `connect` waits."""
        await anyio.wait_readable(self._channel)
        message, descriptors, *_ = socket.recv_fds(self._channel, 99, 3, CLOSE_ON_EXEC)
        host, port, client_port = message.decode().split()
        address = None if int(port) == PROXY_PORT else Destination(normalized_host(host), int(port))
        match [socket.socket(fileno=each) for each in descriptors]:
            case [listener] if not int(client_port):
                tasks.start_soon(
                    self._keep_accepting, await SocketListener.from_socket(listener), address, tasks
                )
            case [far, silent, outcome]:
                client = ConnectingClient(far, silent, outcome, int(client_port), self._is_own_client)
                tasks.start_soon(self._serve, client, address)
            case incomplete:
                for each in incomplete:
                    each.close()

    async def _is_own_client(self, port: int) -> bool:
        """On the machine's own loopback, any program could otherwise use the child's secrets."""
        return self._has_own_network or await run_sync(holds_port, self._pids(), port)

    async def _keep_accepting(
        self, listener: SocketListener, address: Destination | None, tasks: TaskGroup
    ) -> None:
        async def accept() -> None:
            stream = await listener.accept()
            if await self._is_own_client(stream.extra(SocketAttribute.remote_port)):
                tasks.start_soon(self._serve, AcceptedClient(stream), address)
            else:
                await stream.aclose()

        async with listener:
            await self._keep_doing(accept)

    async def _serve(self, client: Client, address: Destination | None) -> None:
        """Serve one connection. Without an `address`, it is to the proxy itself."""
        try:
            async with aclosing(client):
                try:
                    await self._serve_within_limit(client, address)
                except (HostRefusedError, OSError) as error:
                    client.refuse(error_number(error))
        except Exception as error:  # It must not end the other connections, or the service.
            self._note_failure(error)

    async def _serve_within_limit(self, client: Client, address: Destination | None) -> None:
        if not self._slots.value:
            self.access.remark(None, f"it may have {MAX_CONNECTIONS:,} connections at most.")
            raise OSError(errno.EMFILE, "Too many connections")
        async with self._slots:
            if address:
                await self._proxy.serve_direct(client.accept, address)
            else:
                await self._proxy.serve_proxy_client(await client.accept())

    def _note_failure(self, error: BaseException) -> None:
        if isinstance(error, BaseExceptionGroup):
            self._note_failure(error.exceptions[0])
        elif isinstance(error, OrkasError):
            self.access.remark(None, describe_error(error))
        elif not isinstance(error, (*STREAM_ERRORS, anyio.IncompleteRead, h11.ProtocolError)):
            write_diagnostic(self.access.folders, "tools", "".join(traceback.format_exception(error)))


def _users_settings(command: Command) -> dict[str, str]:
    """Return the variables that name the user's proxy and certificates. A tool's own settings come first."""
    variables = command.variables
    from_npm = {
        f"{kind}_proxy": variables[name] for name, kind in _OTHER_SPELLINGS.items() if name in variables
    }
    return {**command.environment, **variables, **from_npm}


def _proxy_variables(port: int, backend: Backend) -> dict[str, str]:
    """Without a supervisor, only the clients that obey these variables find the way out."""
    url, direct = f"http://127.0.0.1:{port}", "" if isinstance(backend, Seatbelt) else _LOOPBACK
    lower = {"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": direct}
    for_tools = {"npm_config_proxy": url, "npm_config_https_proxy": url, "PIP_PROXY": url}
    others = RESOLVER_OPTIONS if backend.supervises else {"NODE_USE_ENV_PROXY": "1"}
    return lower | {name.upper(): value for name, value in lower.items()} | for_tools | others


def _remove(path: str) -> None:
    with suppress(OSError):  # The child may have removed it, or put a folder in its place.
        os.unlink(path)
