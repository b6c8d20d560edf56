"""Turning self-evolution on and off, starting a reflection, and undoing its changes. Only the user can."""

import os
import time
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.settings import EVOLUTION, write_setting
from orkas_host.client.requests import Fields, run_operation
from orkas_host.evolution.history import LearnedChange, ReflectionHistory
from orkas_host.evolution.schedule import CYCLE, edit_schedule, read_schedule, require_evolution
from orkas_host.groupchat.members import resolve_agent_name
from orkas_host.memory.paths import MemoryPaths, all_agent_paths
from orkas_host.providers.endpoints import Endpoints, check_known
from orkas_host.safety.permissions.callers import require_user
from orkas_host.safety.permissions.runs import COMMANDER, USER
from orkas_host.safety.vault.store import Vault


def reflect_now(
    folders: Folders, agent: str | None, *, force: bool
) -> list[tuple[Fields, list[LearnedChange]]]:
    """Return each agent's result, with those of its changes that the user has not seen yet."""
    _require_user(folders)
    require_evolution(folders)  # This spares starting the service for nothing.
    if agent and resolve_agent_name(folders, agent) == COMMANDER:
        raise OrkasError("usage", "The commander does not reflect. Name a member.")
    request = {"reflect": {"agent": agent or "", "force": force}}
    results = run_operation(folders, USER, Path(os.sep), request, lambda _event: None)["agents"]
    return [(each, ReflectionHistory(MemoryPaths(folders, each["agent"])).take_unshown()) for each in results]


def enable(folders: Folders, provider: str | None, model: str | None) -> None:
    _require_user(folders)
    check_known([provider] if provider else [], Endpoints(Vault(folders, os.environ)).listed(os.environ))
    with edit_schedule(folders) as schedule:
        schedule.provider, schedule.model = provider or "", model or ""
        schedule.cycle_at = schedule.cycle_at if EVOLUTION.read(folders) else time.time()
    write_setting(folders, EVOLUTION.key, "true")


def disable(folders: Folders) -> None:
    _require_user(folders)
    write_setting(folders, EVOLUTION.key, "false")


def status(folders: Folders) -> tuple[float | None, dict[str, str]]:
    """Return when the next reflection is due, and why the last one has failed, by agent."""
    _require_user(folders)
    schedule = read_schedule(folders)
    next_at = schedule.cycle_at + CYCLE if EVOLUTION.read(folders) and schedule.cycle_at else None
    return next_at, {name: agent.failure for name, agent in schedule.agents.items() if agent.failure}


def undo(folders: Folders, id: str) -> tuple[str, LearnedChange]:
    """Undo a change, and return it with its agent's name."""
    _require_user(folders)
    for paths in all_agent_paths(folders):
        if any(change.id == id for change in ReflectionHistory(paths).all()):
            return paths.agent, ReflectionHistory(paths).undo(id)
    raise OrkasError("unknown_change", f"There is no change {id!r}. See `orkas reflect log`.")


def _require_user(folders: Folders) -> None:
    require_user(folders, "use self-evolution")
