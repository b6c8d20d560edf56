"""Writing connectors into agents' own configs, secrets included. Only the user can."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.names import short_name
from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.importing.found_servers import find_servers, identity
from orkas_host.connectors.store import Connectors
from orkas_host.external_agents.originals import OriginalEntries, OriginalEntry, add_server
from orkas_host.external_agents.registry import AGENTS, find_agent
from orkas_host.external_agents.server_entries import not_exported, server_entry, with_server_of
from orkas_host.operations.agent_connections import config_entries
from orkas_host.operations.server_moves import ServerPlace
from orkas_host.safety.permissions.callers import require_user


def export(
    connectors: Connectors, names: Sequence[str], given_agent: str
) -> tuple[list[ServerPlace], list[str]]:
    """Write these connectors or all enabled ones. Return where each went, and what it has lost on the way."""
    require_user(connectors.folders, "export connectors")
    agent, _ = find_agent(given_agent, AGENTS)
    everything = (each for each in connectors.all() if each.enabled and not each.package)
    ids = [*dict.fromkeys(each.id for each in [*map(connectors.find, names)] or everything)]
    moved = [
        each for each in OriginalEntries(connectors.vault).all() if each.agent == agent and each.can_go_back
    ]
    places = [restore(connectors, original) for original in moved if original.connector in ids]
    notes = []
    for id in [id for id in ids if id not in {place.connector for place in places}]:
        places += _write_new(connectors, id, agent)
        lacks = not_exported(agent, connectors.open(id).stored.config)
        notes += [f"{id} is there without {part}, which you must set in {agent} yourself." for part in lacks]
    return places, notes


def restore(connectors: Connectors, original: OriginalEntry) -> ServerPlace:
    """Put an entry back as it was, unless the user has changed the server or its secrets since."""

    def write() -> None:
        config, fields = connectors.open(original.connector).stored.config, original.fields
        if original.agent in AGENTS and _portable(config) != _portable(original.config):
            fields = with_server_of(server_entry(original.agent, config), fields)
        OriginalEntries(connectors.vault).put_back(original, fields)

    return _attempt(original.connector, Path(original.file), original.path[-1], write)


def _write_new(connectors: Connectors, id: str, agent: str) -> Iterator[ServerPlace]:
    connector, bridge = connectors.open(id), config_entries(connectors.folders, agent)[0]
    config, name = connector.stored.config, short_name(id)

    def write(path: tuple[str, ...]) -> None:
        if connector.plugin and connector.plugin.project:
            raise OrkasError("in_package", f"It belongs to the project {connector.plugin.project}.")
        if connector.plugin:
            raise OrkasError(
                "in_package", f"It needs its package. Install {connector.plugin.source} in {agent}."
            )
        if not _is_there(bridge.file, path, config):
            add_server(bridge.file, path, server_entry(agent, config))

    projects: list[tuple[str, ...]] = [
        ("projects", os.path.normpath(path)) for path in config.projects if agent == "claude"
    ]
    for scope in projects or [()]:
        yield _attempt(id, bridge.file, name, partial(write, (*scope, *bridge.path[:-1], name)))


def _is_there(file: Path, path: tuple[str, ...], config: ConnectorConfig) -> bool:
    found = find_servers([file], [], lambda entry: entry.path == path, config.allow_http)
    return any(identity(server.config) == identity(config) for server in found)


def _attempt(id: str, file: Path, name: str, write: Callable[[], None]) -> ServerPlace:
    try:
        write()
    except (OrkasError, OSError) as error:
        return ServerPlace(id, file, name, describe_error(error))
    return ServerPlace(id, file, name)


def _portable(config: ConnectorConfig) -> object:
    """Return the parts of a config that an agent's entry has too."""
    return config.command, config.env, config.folder, config.url, config.headers
