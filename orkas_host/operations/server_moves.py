"""Taking imported servers out of the agents' configs, once they have been seen to work here."""

import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from orkas_host.base.errors import OrkasError, code_of, describe_error
from orkas_host.connectors.config_secrets import secrets_of
from orkas_host.connectors.importing.discovery import find_user_configs
from orkas_host.connectors.importing.entries import is_enabled
from orkas_host.connectors.importing.found_servers import FoundServer, ImportProblem, find_servers
from orkas_host.connectors.importing.plan import ImportPlan
from orkas_host.connectors.store import Connectors
from orkas_host.external_agents.originals import OriginalEntries
from orkas_host.external_agents.registry import AGENTS
from orkas_host.operations import agent_connections
from orkas_host.operations.connector_requests import try_server
from orkas_host.safety.permissions.callers import require_user

PARALLEL_TRIALS = 4


@dataclass(frozen=True)
class ServerPlace:
    """A connector's entry in an agent's config, and what has kept it from being moved or written."""

    connector: str
    path: Path
    name: str
    problem: str | None = None


def planned(plan: ImportPlan) -> list[ServerPlace]:
    """Return each entry, with the reason if it is already known to stay."""
    return [_place(id, server, _why_it_stays(server)) for id, server in _servers(plan)]


def agents_losing_servers(plan: ImportPlan) -> list[str]:
    return [
        *dict.fromkeys(each.agent for _, each in _servers(plan) if each.agent and not _why_it_stays(each))
    ]


def try_servers(connectors: Connectors, plan: ImportPlan, *, can_ask: bool) -> dict[str, str | None]:
    """Start each server that could be moved, and return why it does not work, or None."""

    def failure(id: str) -> str | None:
        try:
            projects = filter(os.path.isdir, connectors.find(id).projects)
            try_server(connectors, id, Path(next(projects, os.getcwd())), can_ask=can_ask)
        except (OrkasError, OSError) as error:
            if code_of(error) == "vault_locked":
                raise
            return describe_error(error)
        return None

    ids = [*dict.fromkeys(id for id, server in _servers(plan) if not _why_it_stays(server))]
    with ThreadPoolExecutor(PARALLEL_TRIALS) as pool:
        return dict(zip(ids, pool.map(failure, ids), strict=True))


def move(connectors: Connectors, plan: ImportPlan, failures: Mapping[str, str | None]) -> list[ServerPlace]:
    """Take out the entries of the servers that work. An agent is connected before it loses one."""
    require_user(connectors.folders, "move servers")
    outcomes, connected = [], {""}
    for id, server in _servers(plan):
        if not (problem := _why_it_stays(server) or failures[id]):
            try:
                if server.agent not in connected:
                    agent_connections.ensure_connected(connectors.folders, server.agent)
                    connected.add(server.agent)
                _take_out(connectors, id, server)
            except (OrkasError, OSError) as error:
                problem = describe_error(error)
        outcomes.append(_place(id, server, problem))
    return outcomes


def check_agent_configs(problems: list[str], notes: list[str]) -> None:
    """Name the servers that agents still start by themselves. One with a secret is a problem."""
    unreadable: list[ImportProblem] = []
    for server in find_servers(find_user_configs(os.environ), unreadable, lambda _entry: True, True):
        where = f"The server {server.entry.name} is still in {server.entry.file}"
        advice = _why_it_stays(server) or "Next: orkas mcp import --move"
        if secrets_of(server.config):
            problems.append(
                f"{where}, with a secret in plain text, and its calls pass no check here. {advice}"
            )
        elif is_enabled(server.entry):
            notes.append(f"{where}, so its calls pass no check here. {advice}")
    notes += [
        f"{f'The server {each.name} in ' if each.name else ''}{each.path} could not be checked. {each.reason}"
        for each in unreadable
    ]


def _take_out(connectors: Connectors, id: str, server: FoundServer) -> None:
    stored = connectors.open(id).stored
    if stored.source:  # It now stands in for this entry, so no later entry may replace it.
        connectors.change(id, lambda old: replace(old or stored, source=""))
    OriginalEntries(connectors.vault).take_out(id, stored.config, server)


def _servers(plan: ImportPlan) -> Iterator[tuple[str, FoundServer]]:
    return ((id, server) for id, servers in plan.servers.items() for server in servers)


def _place(id: str, server: FoundServer, problem: str | None) -> ServerPlace:
    return ServerPlace(id, server.entry.file, server.entry.name, problem)


def _why_it_stays(server: FoundServer) -> str | None:
    if not server.entry.path:
        return "Its file is no config from which one entry can be taken."
    if server.is_switched_off:
        return "It is switched off there, so it is not tried. Delete it there if you no longer need it."
    if server.agent and server.agent not in AGENTS:
        advice = f"Give it the server `orkas-bridge --agent {server.agent}`, and then delete this one."
        return f"`orkas connect` does not know that agent. {advice}"
    return None
