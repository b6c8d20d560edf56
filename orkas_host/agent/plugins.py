"""Loading third-party plugins, and keeping those with the host's scope from turn to turn."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio.to_thread import run_sync

from orkas_host.agent.profiles import ProfileRow, entry_point_of
from orkas_host.base.errors import OrkasError
from orkas_host.engine.hooks import maybe_await
from orkas_host.engine.scopes import AgentInfo, Plugin, Registrations, Scope, describe_plugin_error

CLOSING_SECONDS = 10


@dataclass(eq=False)
class LoadedPlugin:
    scope: Scope
    registrations: Registrations
    active_turns: int = 0


@dataclass
class Plugins:
    explain: Callable[[Exception], str]
    embedded: list[LoadedPlugin] = field(default_factory=list)
    """A program that embeds the host has added these."""
    _shared: dict[str, LoadedPlugin] = field(default_factory=dict)
    _wanted: set[str] = field(default_factory=set)
    _lock: anyio.Lock = field(default_factory=anyio.Lock)

    async def embed(self, name: str, plugin: Plugin, config: Mapping[str, Any]) -> Scope:
        self.embedded.append(loaded := await self._load(name, plugin, config, None))
        loaded.scope.on_close(lambda: self.embedded.remove(loaded))
        return loaded.scope

    async def _load(
        self, name: str, plugin: Plugin, config: Mapping[str, Any], agent: AgentInfo | None
    ) -> LoadedPlugin:
        """A plugin that fails to load leaves nothing registered."""
        registrations = Registrations()
        loaded = LoadedPlugin(Scope(name, registrations, agent), registrations)
        try:
            await maybe_await(plugin(loaded.scope, config))
        except BaseException as error:
            await self.close(loaded.scope)
            if isinstance(error, Exception):
                raise _plugin_error(name, error) from error
            raise
        return loaded

    @asynccontextmanager
    async def for_turn(
        self, rows: Sequence[ProfileRow], agent: AgentInfo
    ) -> AsyncIterator[list[Registrations]]:
        used: list[LoadedPlugin] = []
        self._wanted = {_key(row) for row in rows if row.scope == "host"}
        try:
            await self._close_unwanted()
            for row in rows:
                used.append(loaded := await self._for_row(row, agent))
                loaded.active_turns += 1
            yield [each.registrations for each in (*self.embedded, *used)]
        finally:
            for loaded in reversed(used):
                loaded.active_turns -= 1
                if loaded.scope.agent:
                    await self.close(loaded.scope)
            await self._close_unwanted()

    async def close(self, scope: Scope) -> None:
        with anyio.move_on_after(CLOSING_SECONDS, shield=True):
            try:
                await scope.aclose()
            except Exception as error:
                self.explain(_plugin_error(scope.name, error))

    async def close_all(self) -> None:
        for loaded in reversed([*self.embedded, *self._shared.values()]):
            await self.close(loaded.scope)

    async def _for_row(self, row: ProfileRow, agent: AgentInfo) -> LoadedPlugin:
        if row.scope == "agent":
            return await self._load(row.id, await run_sync(_import_plugin, row), row.config, agent)
        async with self._lock:
            if _key(row) not in self._shared:
                self._shared[_key(row)] = await self._load(
                    row.id, await run_sync(_import_plugin, row), row.config, None
                )
            return self._shared[_key(row)]

    async def _close_unwanted(self) -> None:
        unwanted = [
            key for key, each in self._shared.items() if not (each.active_turns or key in self._wanted)
        ]
        for loaded in [*map(self._shared.pop, unwanted)]:
            await self.close(loaded.scope)


def _key(row: ProfileRow) -> str:
    return repr((row.id, row.plugin, row.config))


def _import_plugin(row: ProfileRow) -> Plugin:
    entry = entry_point_of(row)
    try:
        plugin: Plugin = entry.load()
    except Exception as error:
        raise _plugin_error(row.id, error) from error
    return plugin


def _plugin_error(name: str, error: Exception) -> OrkasError:
    return OrkasError("plugin_failed", describe_plugin_error(name, error))
