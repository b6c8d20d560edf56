"""Define runs, and keep the files by which any process can tell which runs are open."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.names import is_name
from orkas_host.base.paths import is_within, real_path
from orkas_host.base.stored import expect, read_stored, write_stored
from orkas_host.safety.guard.repos import find_checkout, find_repo
from orkas_host.safety.permissions import run_locks
from orkas_host.safety.process.inherited_limits import InheritedLimits

FORMAT = 1
USER = "user"
COMMANDER = "commander"
"""This is the name of the host's own agent."""
EVERY_AGENT = frozenset({"*", "all"})
"""These names stand for every agent in a rule or a grant."""
RUN_VARIABLE = "ORKAS_RUN"
THAT_FOLDER_ALONE = "/."
"""A project or a rule's workspace that ends in this leaves out the folders below it."""

_RESERVED = ("all", COMMANDER, USER)


@dataclass(frozen=True)
class Run:
    """A run is one dispatch of an agent, with the caller's workspace and environment, not the service's."""

    agent: str
    workspace: Path
    environment: Mapping[str, str] = field(repr=False)
    umask: int = 0o022
    attachments: tuple[str, ...] = ()
    """The run's scripts may read these absolute paths. They are resolved when the run starts."""
    pid: int | None = None
    """This is the agent's process. Whatever descends from it acts for the agent."""
    id: str = field(default_factory=run_locks.new_run_id)
    conversation: str | None = None
    actor: str = ""
    """This is the agent's id in that conversation, or empty for the conversation's own agent."""
    parent: str | None = None
    """A worker has only the rights that both it and this agent have."""
    git_folder: str = ""
    """A run in a worktree may read this, the repo's own git folder."""
    inherited: InheritedLimits | None = None
    """These are the caller's nice value and resource limits, if the caller is another process."""
    is_locked_by_client: bool = False
    """If this is true, the bridge or `orkas exec` holds the lock, so the run can outlast the service."""
    can_ask: bool = True
    """This is false for a command that has no terminal, whose connections are refused and do not wait."""
    is_command: bool = False
    """This is true if the run is one command, such as `orkas mcp call`."""
    machine: str = ""
    """If the user is on another machine, this is their name for this one."""

    def command_for_user(self, words: Sequence[str]) -> str:
        return f"(on {self.machine}) {shlex.join(words)}" if self.machine else shlex.join(words)

    @property
    def agents(self) -> tuple[str, ...]:
        return (self.agent, self.parent) if self.parent else (self.agent,)

    def works_in(self, projects: Sequence[str]) -> bool:
        """Return whether the run is within one of these folders or its worktree. None at all means any."""
        if not projects:
            return True
        places = [workspace := str(self.workspace)]
        if (checkout := find_checkout(workspace)) and (repo := find_repo(checkout)):
            places.append(repo + workspace.removeprefix(checkout))
        return any(
            is_within(place, project) or place + THAT_FOLDER_ALONE == project
            for place in places
            for project in projects
        )

    def checkout_refusal(self, real: str) -> str | None:
        """Return why a run in a worktree cannot be granted a path in the main checkout, if this is one."""
        if self.git_folder and Path(real).is_relative_to(Path(self.git_folder).parent):
            return "this agent keeps to its worktree, whose changes are committed for it"
        return None

    def __post_init__(self) -> None:
        if not (self.workspace.is_absolute() and self.workspace.is_dir()):
            raise OrkasError("bad_workspace", f"The workspace {self.workspace} is not a folder.")
        object.__setattr__(self, "workspace", Path(real_path(self.workspace)))


@dataclass(frozen=True)
class RunRecord:
    id: str
    agent: str
    pid: int | None
    workspace: str = ""


def parse_project(path: str) -> str:
    suffix = THAT_FOLDER_ALONE if path.endswith(THAT_FOLDER_ALONE) else ""
    return real_path(os.path.expanduser(path)) + suffix


def parse_agent_name(text: str) -> str:
    """Validate an external agent's name, which must not pass for the user or the commander."""
    if not is_name(text) or text.lower() in _RESERVED:
        advice = f"Give a name of letters, digits, '.', '_' and '-', other than {', '.join(_RESERVED)}."
        raise OrkasError("bad_agent", f"{text!r} cannot name an agent. {advice}")
    return text


def parse_agent_or_commander(text: str) -> str:
    return COMMANDER if text.lower() == COMMANDER else parse_agent_name(text)


@contextmanager
def keep_run_open(folders: Folders, run: Run) -> Iterator[None]:
    with nullcontext() if run.is_locked_by_client else run_locks.holding_run_lock(folders, run.id):
        fields = {"id": run.id, "agent": run.agent, "pid": run.pid, "workspace": str(run.workspace)}
        write_stored(run_locks.run_file(folders, run.id), FORMAT, fields)
        yield


def open_runs(folders: Folders) -> list[RunRecord]:
    found = []
    for record in folders.runs.glob("*.json"):
        with suppress(FileNotFoundError):
            if run_locks.is_run_open(folders, record.stem):
                found.append(read_stored(record, FORMAT, _parse))
            else:
                run_locks.remove_run_files(record)
    return found


def _parse(fields: dict[str, Any]) -> RunRecord:
    id, agent = expect(str, fields["id"]), expect(str, fields["agent"])
    pid = fields["pid"] and expect(int, fields["pid"])
    return RunRecord(id, agent, pid, expect(str, fields.get("workspace", "")))
