"""Runs, and the relays that attach to them."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from orkas_bridge.calls import Calls
from orkas_bridge.capabilities import Capabilities
from orkas_bridge.connection import Connection
from orkas_bridge.errors import BridgeError
from orkas_bridge.relay import FILE_FORMAT
from orkas_bridge.server import build_server
from orkas_bridge.shortcut import Shortcut
from orkas_bridge.tokens import Tokens


@dataclass
class _OpenRun:
    agent: str
    capabilities: Capabilities
    relays: set[anyio.CancelScope] = field(default_factory=set)
    is_loaded: bool = False


class Endpoint:
    def __init__(self, socket: Path, version: str) -> None:
        self._socket = socket
        self._version = version
        self._tokens = Tokens[_OpenRun]()

    @property
    def agents(self) -> list[str]:
        return sorted(run.agent for run in self._tokens.holders.values())

    async def hold_run(self, connection: Connection, agent: str, capabilities: Capabilities) -> None:
        """A run lasts as long as its opener's connection, which the kernel closes even after SIGKILL."""
        run = _OpenRun(agent, capabilities)
        try:
            with self._tokens.issued(run) as token, self._bridge_file(token) as path:
                await connection.reply({"bridge_file": path})
                while await connection.wait_for_line():
                    await connection.reply({"loaded": run.is_loaded})
        finally:
            for relay in run.relays:
                relay.cancel()

    async def attach(self, connection: Connection, token: object) -> None:
        run = self._tokens.holder_of(token)
        if run is None:
            raise BridgeError(
                "bad_token", "The token belongs to no run. Start the agent again with `orkas exec`."
            )
        with anyio.CancelScope() as relay:
            run.relays.add(relay)
            try:
                await connection.reply({})
                await self._serve(connection, run)
            finally:
                run.relays.remove(relay)

    async def _serve(self, connection: Connection, run: _OpenRun) -> None:
        def hear_listing() -> None:
            run.is_loaded = True

        calls = Calls(run.capabilities)
        server = await anyio.to_thread.run_sync(
            build_server, run.capabilities, calls, self._version, hear_listing
        )
        async with anyio.create_task_group() as tasks:
            incoming = Shortcut(connection, calls, server.server_info_stamp, tasks)
            await server.run(incoming, connection.outgoing, server.create_initialization_options())
            tasks.cancel_scope.cancel()

    @contextmanager
    def _bridge_file(self, token: str) -> Iterator[str]:
        descriptor, path = tempfile.mkstemp(dir=self._socket.parent, prefix="run-", suffix=".json")
        try:
            with os.fdopen(descriptor, "w") as file:
                json.dump({"format": FILE_FORMAT, "socket": str(self._socket), "token": token}, file)
            yield path
        finally:
            Path(path).unlink(missing_ok=True)
