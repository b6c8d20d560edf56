"""Undoing all that the host has changed outside its own folders. Only the user can."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.client import requests
from orkas_host.connectors.store import Connectors
from orkas_host.external_agents.connections import Connections
from orkas_host.external_agents.originals import OriginalEntries, OriginalEntry
from orkas_host.operations import agent_connections
from orkas_host.operations.server_export import restore
from orkas_host.packages import shell_path
from orkas_host.packages.links import SkillLinks
from orkas_host.safety.permissions.callers import require_user


@dataclass(frozen=True)
class UninstallPlan:
    servers: list[OriginalEntry]
    without_folder: list[OriginalEntry]
    agents: list[str]
    links: list[str]
    start_up_files: list[Path]


def plan(connectors: Connectors) -> UninstallPlan:
    require_user(folders := connectors.folders, "uninstall")
    originals = OriginalEntries(connectors.vault).all()
    return UninstallPlan(
        [each for each in originals if each.can_go_back],
        [each for each in originals if not each.can_go_back],
        [*dict.fromkeys(each.agent for each in Connections(folders).additions())],
        [link.path for link in SkillLinks(folders).all()],
        shell_path.changed_files(folders),
    )


def apply(connectors: Connectors, plan: UninstallPlan) -> list[str]:
    """Undo all that can be undone, and return why the rest could not."""
    require_user(folders := connectors.folders, "uninstall")
    problems, still_connected = [], set()
    for original in plan.servers:
        if problem := restore(connectors, original).problem:
            problems.append(
                f"{original.path[-1]} is not back, so {original.agent} stays connected. {problem}"
            )
            still_connected.add(original.agent)

    def unlink() -> None:
        with SkillLinks(folders).changing() as links:
            links.clear()

    agents = (agent for agent in plan.agents if agent not in still_connected)
    steps: list[Callable[[], object]] = [
        *(partial(agent_connections.disconnect, folders, agent) for agent in agents),
        unlink,
        partial(shell_path.remove_from_path, folders),
        partial(requests.stop, folders),
    ]
    for step in steps:
        try:
            step()
        except (OrkasError, OSError) as error:
            problems.append(describe_error(error))
    return problems
