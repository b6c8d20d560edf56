"""Keeps the open runs, and serves MCP to the relays that attach to them."""

from dataclasses import dataclass, field

import anyio

from orkas_bridge.calls import ToolCallHandler
from orkas_bridge.capabilities import Capabilities
from orkas_bridge.connection import Connection
from orkas_bridge.errors import BridgeError
from orkas_bridge.server import build_server


@dataclass
class _OpenRun:
    agent: str
    capabilities: Capabilities
    opener: Connection
    may_reopen: bool
    relays: dict[Connection, anyio.CancelScope] = field(default_factory=dict)
    is_loaded: bool = False

    def mark_loaded(self) -> None:
        """Tell the opener at once that the agent has listed the tools, in case this service stops."""
        if not self.is_loaded:
            self.is_loaded = True
            self.opener.notify({"loaded": True})

    def drop_relays(self) -> None:
        """Close each connection first, or the SDK would answer with an error that hides what may have run."""
        for connection, scope in self.relays.items():
            connection.close()
            scope.cancel()


class BridgeEndpoint:
    def __init__(self, version: str) -> None:
        self._version = version
        self._runs: dict[str, _OpenRun] = {}

    @property
    def agents(self) -> list[str]:
        return sorted(run.agent for run in self._runs.values())

    async def serve_run(
        self, opener: Connection, id: str, agent: str, capabilities: Capabilities, *, may_reopen: bool
    ) -> None:
        """Serve a run while its opener's connection lasts, which the kernel closes even after SIGKILL."""
        run = self._runs[id] = _OpenRun(agent, capabilities, opener, may_reopen)
        try:
            await opener.reply({"may_reopen": may_reopen})
            await opener.wait_closed()
        finally:
            del self._runs[id]
            run.drop_relays()

    def close(self) -> None:
        """Drop every relay. A run reopens only once this process is gone, and has cleared its files."""
        for run in self._runs.values():
            run.drop_relays()
            if run.may_reopen:
                run.opener.stay_open_until_exit()

    async def attach(self, connection: Connection, id: str) -> None:
        if (run := self._runs.get(id)) is None:
            raise BridgeError("unknown_run", f"The service has no run {id}.")
        with anyio.CancelScope() as scope:
            run.relays[connection] = scope
            try:
                await connection.reply({})
                await self._serve(connection, run)
            finally:
                del run.relays[connection]

    async def _serve(self, connection: Connection, run: _OpenRun) -> None:
        calls = ToolCallHandler(run.capabilities)
        server = await anyio.to_thread.run_sync(
            build_server, run.capabilities, calls, self._version, run.mark_loaded
        )
        await server.run(connection.incoming, connection.outgoing, server.create_initialization_options())
