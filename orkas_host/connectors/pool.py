"""The servers that run. Each starts on first use, is shared, and after a failure waits longer each time."""

import time
import traceback
from dataclasses import dataclass

import anyio
from anyio.abc import TaskGroup

from orkas_host.base.diagnostics import note
from orkas_host.base.errors import OrkasError
from orkas_host.connectors.connection import NotSentError, ServerConnection
from orkas_host.connectors.failures import NEEDS_LOGIN
from orkas_host.connectors.resolved import ResolvedConnector

FIRST_PAUSE_SECONDS = 0.5
MAX_PAUSE_SECONDS = 30
MAX_WAIT_SECONDS = 2
"""A caller sits out a pause this short, and is told of a longer one."""
HEALTHY_SECONDS = 60


@dataclass(frozen=True)
class _Setback:
    count: int
    failure: OrkasError
    at: float

    @property
    def pause(self) -> float:
        """What is left of it. One failure alone may be chance, and has none."""
        doubled = FIRST_PAUSE_SECONDS * 2.0 ** min(self.count - 2, 10)
        whole = min(doubled, MAX_PAUSE_SECONDS) if self.count > 1 else 0
        return self.at + whole - time.monotonic()


class Pool:
    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._links: dict[tuple[str, ...], ServerConnection] = {}
        self._setbacks: dict[tuple[str, ...], _Setback] = {}

    @property
    def running(self) -> list[str]:
        return sorted(link.target.id for link in self._links.values())

    async def open(self, target: ResolvedConnector, *, relist: bool = False) -> ServerConnection:
        """A link whose list of tools is current."""
        was_running = self.runs(target)
        try:
            link = await self._started(target)
            await link.refresh(force=relist and was_running)
            return link
        except NotSentError:
            return await self._started(target)

    def ready(self, target: ResolvedConnector) -> ServerConnection | None:
        link = self._links.get(target.key)
        return link if link and link.is_current else None

    def is_slow(self, target: ResolvedConnector) -> bool:
        """Whether it has failed last time, or has been starting for a while."""
        link = self._links.get(target.key)
        if link and link.is_starting and time.monotonic() - link.began_at > MAX_WAIT_SECONDS:
            return True
        return target.key in self._setbacks and not (link and link.has_answered)

    def runs(self, target: ResolvedConnector) -> bool:
        return target.key in self._links

    def restart(self, id: str) -> None:
        for link in self._links.values():
            if link.target.id == id:
                link.stop()
        self._setbacks = {key: setback for key, setback in self._setbacks.items() if key[0] != id}

    async def _started(self, target: ResolvedConnector) -> ServerConnection:
        while (link := self._links.get(target.key)) is None or link.is_ending:
            if link and target.config.transport == "stdio":  # Two could fight over a port or a lock file.
                await link.ended.wait()
            elif (setback := self._setbacks.get(target.key)) and setback.pause > 0:
                await _sit_out(setback)
            else:
                link = self._links[target.key] = ServerConnection(target)
                self._tasks.start_soon(self._keep, link)
                break
        await link.ready()
        return link

    async def _keep(self, link: ServerConnection) -> None:
        key = link.target.key
        try:
            await link.run()
        except Exception:  # It would end every other server too.
            note(link.target.folders, "service", traceback.format_exc())
        finally:
            if self._links.get(key) is link:
                del self._links[key]
        earlier, now = self._setbacks.pop(key, None), time.monotonic()
        if link.failure and link.failure.code != NEEDS_LOGIN:
            has_worked = link.has_answered and now - link.began_at > HEALTHY_SECONDS
            count = earlier.count + 1 if earlier and not has_worked else 1
            self._setbacks[key] = _Setback(count, link.failure, now)


async def _sit_out(setback: _Setback) -> None:
    if (pause := setback.pause) > MAX_WAIT_SECONDS:
        cause, _, output = str(setback.failure).partition("\n")
        again = f"It has failed {setback.count} times in a row, and can be tried again in {pause:.0f} s."
        raise OrkasError(setback.failure.code, f"{cause} {again}\n{output}".strip())
    await anyio.sleep(pause)
