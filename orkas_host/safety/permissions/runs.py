"""Runs, and the files by which any process can tell which of them are open."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.names import is_name
from orkas_host.base.stored import expect, read_stored, write_stored
from orkas_host.safety.permissions.run_locks import (
    forget_run,
    holding_run_lock,
    is_run_open,
    new_run_id,
    record_of,
)
from orkas_host.safety.process.inherited_limits import InheritedLimits

FORMAT = 1
USER = "user"
COMMANDER = "commander"
"""The host's own agent."""
EVERY_AGENT = frozenset({"*", "all"})
"""How users name them all, in a rule or a grant."""
RUN_VARIABLE = "ORKAS_RUN"

_RESERVED = ("all", COMMANDER, USER)


@dataclass(frozen=True)
class Run:
    """One dispatch of one agent. Its workspace and environment are the caller's, never the service's."""

    agent: str
    workspace: Path
    environment: Mapping[str, str] = field(repr=False)
    umask: int = 0o022
    attachments: tuple[str, ...] = ()
    """Absolute paths, which its scripts may read. Each means what it does when the run starts."""
    pid: int | None = None
    """The agent's process. Whatever descends from it acts for the agent."""
    id: str = field(default_factory=new_run_id)
    conversation: str | None = None
    actor: str = ""
    """Who it is in that conversation, unless it is the conversation's own agent."""
    parent: str | None = None
    """The agent whose worker it is. It has only the rights that both have."""
    git_folder: str = ""
    """For one in a worktree: the repo's own, which it may read."""
    inherited: InheritedLimits | None = None
    """The caller's nice value and resource limits, if it is not this process."""
    is_locked_by_client: bool = False
    """The bridge or `orkas exec` holds its lock, so that it stays open while no service runs."""

    @property
    def agents(self) -> tuple[str, ...]:
        return (self.agent, self.parent) if self.parent else (self.agent,)

    def why_not_in_checkout(self, real: str) -> str | None:
        """A grant would undo the point of a worktree."""
        if self.git_folder and Path(real).is_relative_to(Path(self.git_folder).parent):
            return "this agent keeps to its worktree, whose changes are committed for it"
        return None

    def __post_init__(self) -> None:
        if not (self.workspace.is_absolute() and self.workspace.is_dir()):
            raise OrkasError("bad_workspace", f"The workspace {self.workspace} is not a folder.")
        object.__setattr__(self, "workspace", self.workspace.resolve())


@dataclass(frozen=True)
class RunRecord:
    id: str
    agent: str
    pid: int | None
    workspace: str = ""


def agent_name(text: str) -> str:
    """For an agent from outside, which must not pass for the user or the commander."""
    if not is_name(text) or text.lower() in _RESERVED:
        raise OrkasError(
            "bad_agent",
            f"{text!r} cannot name an agent. Give a name of letters, digits, '.', '_' "
            f"and '-', other than {', '.join(_RESERVED)}.",
        )
    return text


def any_agent_name(text: str) -> str:
    return COMMANDER if text.lower() == COMMANDER else agent_name(text)


@contextmanager
def holding_open(folders: Folders, run: Run) -> Iterator[None]:
    with nullcontext() if run.is_locked_by_client else holding_run_lock(folders, run.id):
        fields = {"id": run.id, "agent": run.agent, "pid": run.pid, "workspace": str(run.workspace)}
        write_stored(record_of(folders, run.id), FORMAT, fields)
        yield


def open_runs(folders: Folders) -> list[RunRecord]:
    found = []
    for record in folders.runs.glob("*.json"):
        with suppress(FileNotFoundError):
            if is_run_open(folders, record.stem):
                found.append(read_stored(record, FORMAT, _parse))
            else:
                forget_run(record)
    return found


def _parse(fields: dict[str, Any]) -> RunRecord:
    return RunRecord(
        expect(str, fields["id"]),
        expect(str, fields["agent"]),
        fields["pid"] and expect(int, fields["pid"]),
        expect(str, fields.get("workspace", "")),
    )
