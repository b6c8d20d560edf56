"""Loading other makers' plugins, and keeping those of the host's scope from turn to turn."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio.to_thread import run_sync

from orkas_host.agent.profiles import ProfileRow, entry_point_of
from orkas_host.base.errors import OrkasError
from orkas_host.engine.hooks import settled
from orkas_host.engine.scopes import AgentInfo, Plugin, Registrations, Scope, fault_of

CLOSING_SECONDS = 10


@dataclass(eq=False)
class LoadedPlugin:
    scope: Scope
    additions: Registrations
    turns: int = 0
    """That are using it."""


@dataclass
class Plugins:
    explain: Callable[[Exception], str]
    embedded: list[LoadedPlugin] = field(default_factory=list)
    """What a program that embeds the host has added."""
    _shared: dict[str, LoadedPlugin] = field(default_factory=dict)
    _wanted: set[str] = field(default_factory=set)
    _changing: anyio.Lock = field(default_factory=anyio.Lock)

    async def mount(
        self, name: str, plugin: Plugin, config: Mapping[str, Any], agent: AgentInfo | None
    ) -> LoadedPlugin:
        """One that fails leaves nothing behind."""
        additions = Registrations()
        mounted = LoadedPlugin(Scope(name, additions, agent), additions)
        try:
            await settled(plugin(mounted.scope, config))
        except BaseException as error:
            await self.close(mounted.scope)
            if isinstance(error, Exception):
                raise _failed(name, error) from error
            raise
        return mounted

    @asynccontextmanager
    async def for_turn(
        self, rows: Sequence[ProfileRow], agent: AgentInfo
    ) -> AsyncIterator[list[Registrations]]:
        used: list[LoadedPlugin] = []
        self._wanted = {_key(row) for row in rows if row.scope == "host"}
        try:
            await self._close_unwanted()
            for row in rows:
                used.append(mounted := await self._for_row(row, agent))
                mounted.turns += 1
            yield [each.additions for each in (*self.embedded, *used)]
        finally:
            for mounted in reversed(used):
                mounted.turns -= 1
                if mounted.scope.agent:
                    await self.close(mounted.scope)
            await self._close_unwanted()

    async def close(self, scope: Scope) -> None:
        with anyio.move_on_after(CLOSING_SECONDS, shield=True):
            try:
                await scope.aclose()
            except Exception as error:
                self.explain(_failed(scope.name, error))

    async def close_all(self) -> None:
        for mounted in reversed([*self.embedded, *self._shared.values()]):
            await self.close(mounted.scope)

    async def _for_row(self, row: ProfileRow, agent: AgentInfo) -> LoadedPlugin:
        if row.scope == "agent":
            return await self.mount(row.id, await run_sync(_load, row), row.config, agent)
        async with self._changing:
            if _key(row) not in self._shared:
                self._shared[_key(row)] = await self.mount(
                    row.id, await run_sync(_load, row), row.config, None
                )
            return self._shared[_key(row)]

    async def _close_unwanted(self) -> None:
        unwanted = [key for key, each in self._shared.items() if not (each.turns or key in self._wanted)]
        for mounted in [*map(self._shared.pop, unwanted)]:
            await self.close(mounted.scope)


def _key(row: ProfileRow) -> str:
    return repr((row.id, row.plugin, row.config))


def _load(row: ProfileRow) -> Plugin:
    entry = entry_point_of(row)
    try:
        plugin: Plugin = entry.load()
    except Exception as error:
        raise _failed(row.id, error) from error
    return plugin


def _failed(name: str, error: Exception) -> OrkasError:
    return OrkasError("plugin_failed", fault_of(name, error))
