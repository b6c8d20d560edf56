"""A local server's network: the hosts that it reaches unasked, and in whose name it asks about others."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import anyio

from orkas_host.connectors.catalogue import catalogue_entries
from orkas_host.connectors.resolved import ResolvedConnector
from orkas_host.safety.network.access import HostAccess
from orkas_host.safety.network.child_network import ChildNetwork
from orkas_host.safety.network.download_hosts import index_urls, registry_hosts
from orkas_host.safety.network.hosts import hosts_in
from orkas_host.safety.network.job_ports import JobPorts, ask_to_open
from orkas_host.safety.network.owner import server_owner
from orkas_host.safety.network.port_forwarding import SocketChannel
from orkas_host.safety.network.questions import Requester
from orkas_host.safety.process.inherited_variables import index_variables
from orkas_host.safety.process.spawn import Command
from orkas_host.safety.sandbox.backends.bubblewrap import Bubblewrap
from orkas_host.safety.sandbox.server_home import INDEX_SETTINGS
from orkas_host.safety.sandbox.spec import Backend, SandboxSpec

_INSTALLERS = frozenset({"bun", "bunx", "npm", "npx", "pipx", "pnpm", "pnpx", "uv", "uvx", "yarn"})


class ServerNetwork:
    def __init__(self, target: ResolvedConnector) -> None:
        self.is_starting: Callable[[], bool] = lambda: True
        self._target = target
        declared = entry.hosts if (entry := catalogue_entries().get(target.id)) else ()
        owner = server_owner(target.id, target.revision)
        owner = replace(owner, hosts=(*declared, *target.config.hosts), indexes=self._indexes)
        self.access = HostAccess(target.folders, owner, Requester(target.run))
        self._ports = JobPorts()
        self._channel: SocketChannel | None = None
        self._network: ChildNetwork | None = None

    def prepare(self, command: Command, spec: SandboxSpec, backend: Backend) -> tuple[Command, SandboxSpec]:
        if isinstance(backend, Bubblewrap):
            self._channel = SocketChannel()
            spec = replace(spec, socket_channel=self._channel.theirs.fileno())
        self._network = ChildNetwork(self.access, command, spec, backend, lambda: [self._ports.pid])
        return self._network.command, self._network.spec

    def attach(self, pid: int) -> None:
        self._ports.attach(pid, self._channel)

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Serve in a task of its own, so that the server's errors pass through no task group."""
        task = asyncio.create_task(self._serve(self._network)) if self._network else None
        try:
            yield
        finally:
            if self._network and task:
                self._network.close()
                with anyio.CancelScope(shield=True):
                    await task
            if self._channel:
                self._channel.close()

    async def _serve(self, network: ChildNetwork) -> None:
        """Also offer the server's ports, such as the one to which a login returns."""
        target = self._target
        may_open = partial(
            ask_to_open, target.folders, target.run, f"the server {target.id}", {"of": target.id}
        )
        async with self._ports.offering(may_open):
            await network.serve()

    def remarks(self, *, has_failed: bool) -> list[str]:
        return self._network.remarks(has_failed=has_failed) if self._network else []

    def _indexes(self) -> Sequence[str]:
        """Return the package indexes, but only while a program such as `npx` may be fetching the server."""
        config, environment = self._target.config, self._target.environment
        if not self.is_starting() or _INSTALLERS.isdisjoint(config.programs):
            return ()
        texts = [*index_variables({**environment, **config.env}).values()]
        for name in INDEX_SETTINGS:
            with suppress(OSError):
                texts.append(Path(environment.get("HOME", "/"), name).read_text(errors="replace"))
        return (*hosts_in(" ".join(index_urls("\n".join(texts)))), *registry_hosts())
