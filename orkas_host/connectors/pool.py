"""Keeps the running servers. Each starts on first use, and backs off after failures."""

import time
import traceback
from dataclasses import dataclass

import anyio
from anyio.abc import TaskGroup

from orkas_host.base.diagnostics import write_diagnostic
from orkas_host.base.errors import OrkasError
from orkas_host.connectors.connection import NotSentError, ServerConnection
from orkas_host.connectors.failures import NEEDS_LOGIN
from orkas_host.connectors.resolved import ResolvedConnector

FIRST_PAUSE_SECONDS = 0.5
MAX_PAUSE_SECONDS = 30
MAX_WAIT_SECONDS = 2
"""A caller waits through a pause this short, and is told of a longer one."""
HEALTHY_SECONDS = 60


@dataclass(frozen=True)
class _Backoff:
    count: int
    failure: OrkasError
    failed_at: float

    @property
    def pause(self) -> float:
        """Return the seconds that are left to wait. One failure alone may be chance, and has no pause."""
        doubled = FIRST_PAUSE_SECONDS * 2.0 ** min(self.count - 2, 10)
        whole = min(doubled, MAX_PAUSE_SECONDS) if self.count > 1 else 0
        return self.failed_at + whole - time.monotonic()


class Pool:
    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._connections: dict[tuple[str, ...], ServerConnection] = {}
        self._backoffs: dict[tuple[str, ...], _Backoff] = {}

    @property
    def running(self) -> list[str]:
        return sorted(connection.connector.id for connection in self._connections.values())

    async def open(self, target: ResolvedConnector, *, relist: bool = False) -> ServerConnection:
        """Return a connection whose list of tools is current, and start the server if need be."""
        was_running = self.is_running(target)
        try:
            connection = await self._get_or_start(target)
            await connection.refresh(force=relist and was_running)
            return connection
        except NotSentError:
            return await self._get_or_start(target)

    def get_open(self, target: ResolvedConnector) -> ServerConnection | None:
        connection = self._connections.get(target.key)
        return connection if connection and not (connection.is_starting or connection.is_closing) else None

    def is_slow(self, target: ResolvedConnector) -> bool:
        """Return whether the server failed last time, or has been starting for a while."""
        connection, now = self._connections.get(target.key), time.monotonic()
        if connection and connection.is_starting and now - connection.started_at > MAX_WAIT_SECONDS:
            return True
        return target.start_key in self._backoffs and not (connection and connection.has_answered)

    def is_running(self, target: ResolvedConnector) -> bool:
        return target.key in self._connections

    def restart(self, id: str) -> None:
        for connection in self._connections.values():
            if connection.connector.id == id:
                connection.stop()
        self._backoffs = {key: backoff for key, backoff in self._backoffs.items() if key[0] != id}

    async def _get_or_start(self, target: ResolvedConnector) -> ServerConnection:
        while (connection := self._connections.get(target.key)) is None or connection.is_closing:
            if connection and target.config.transport == "stdio":
                await connection.ended.wait()  # Two could fight over a port or a lock file.
            elif (backoff := self._backoffs.get(target.start_key)) and backoff.pause > 0:
                await _back_off(backoff)
            else:
                connection = self._connections[target.key] = ServerConnection(
                    target, is_extra=self._has_sibling(target)
                )
                self._tasks.start_soon(self._run_connection, connection)
                break
        await connection.wait_ready()
        return connection

    def _has_sibling(self, target: ResolvedConnector) -> bool:
        others = (each.connector for key, each in self._connections.items() if key != target.key)
        return any((other.id, other.workspace) == (target.id, target.workspace) for other in others)

    async def _run_connection(self, connection: ServerConnection) -> None:
        key, start_key = connection.connector.key, connection.connector.start_key
        try:
            await connection.run()
        except Exception:  # It would end every other server too.
            write_diagnostic(connection.connector.folders, "service", traceback.format_exc())
        finally:
            if self._connections.get(key) is connection:
                del self._connections[key]
        earlier, now = self._backoffs.pop(start_key, None), time.monotonic()
        if connection.failure and connection.failure.code != NEEDS_LOGIN:
            has_worked = connection.has_answered and now - connection.started_at > HEALTHY_SECONDS
            count = earlier.count + 1 if earlier and not has_worked else 1
            self._backoffs[start_key] = _Backoff(count, connection.failure, now)


async def _back_off(backoff: _Backoff) -> None:
    if (pause := backoff.pause) > MAX_WAIT_SECONDS:
        cause, _, output = str(backoff.failure).partition("\n")
        again = f"It has failed {backoff.count} times in a row, and can be tried again in {pause:.0f} s."
        raise OrkasError(backoff.failure.code, f"{cause} {again}\n{output}".strip())
    await anyio.sleep(pause)
