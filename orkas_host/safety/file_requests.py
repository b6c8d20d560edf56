"""Asking the user about a guarded file, after a script has ended.

No call waits for the answer, and the file stays as it is until then.
"""

import hashlib
import itertools
import os
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.masking import masked
from orkas_host.base.shapes import shaped
from orkas_host.base.stored import read_stored, write_stored
from orkas_host.base.text import count, differences
from orkas_host.engine.tools import Need
from orkas_host.safety.approvals import FORMAT, Approvals, Request
from orkas_host.safety.guard.new_skills import SUFFIX
from orkas_host.safety.runs import Run
from orkas_host.safety.sandbox.comparison import Change, FileState, state_of
from orkas_host.safety.sandbox.paths import HANDLE, open_exactly

FILE = "file"


@dataclass(frozen=True)
class Origin:
    """The agent and the run that a request is listed under."""

    agent: str
    run: str
    workspace: str

    @classmethod
    def of(cls, run: Run) -> "Origin":
        return cls(run.agent, run.id, str(run.workspace))


@dataclass(frozen=True)
class _Record:
    changes: tuple[Change, ...]
    is_undone_if_allowed: bool


def ask_about_change(folders: Folders, origin: Origin, change: Change, when: str) -> str:
    """This is for a change whose author nothing can tell. Return what to tell the caller."""
    what = f"{change.path} was {'changed' if change.after else 'deleted'} {when}"
    question = (
        f"{what}, and this system cannot tell by whom. Git, an editor or an agent obeys that file. "
        f"Allow leaves it so. Deny puts back what was there, and keeps the new one as NAME{SUFFIX}."
    )
    _post(folders, origin, _Record((change,), False), question, _differences(change.before, change.after))
    return f"{what}. It stays so, and the user is asked about it: orkas approvals list"


def ask_to_update(folders: Folders, origin: Origin, change: Change) -> str:
    """`change` leads from the version in git's index to the file. Return what to tell the caller."""
    what = f"Git could not bring {change.path} up to date, so that now looks modified"
    question = (
        f"{what}. An editor or an agent obeys that file, and a script may not change it. "
        "Allow makes it as git's index has it. Deny leaves it."
    )
    _post(folders, origin, _Record((change,), True), question, _differences(change.after, change.before))
    return f"{what}. Do not commit it. The user is asked about it: orkas approvals list"


def ask_to_use_skills(folders: Folders, origin: Origin, changes: Sequence[Change]) -> str:
    """`changes` are those of `held_skills`. Return what to tell the caller."""
    skills = [each for each in changes if each.before]
    others = f" and {count(len(skills) - 1, 'other')}" if skills[1:] else ""
    what = f"A script has written skills that could run code unasked: {skills[0].path}{others}"
    question = (
        f"{what}. An agent that works in that folder would load them, so they are held back. "
        "Allow puts them in place. Deny leaves them held back."
    )
    details = [line for each in skills for line in (each.path, *_differences(None, each.before))]
    _post(folders, origin, _Record(tuple(changes), True), question, details)
    return f"{what}. They are held back, so do not commit them. The user is asked: orkas approvals list"


def _differences(*versions: FileState | None) -> list[str]:
    return differences(*(masked(each.text).splitlines() if each else [] for each in versions))


def _post(folders: Folders, origin: Origin, record: _Record, question: str, details: list[str]) -> None:
    """A later request about the same content replaces an earlier one."""
    id = hashlib.sha256(ascii([(each.path, each.after) for each in record.changes]).encode()).hexdigest()[:8]
    needs = (Need(FILE, question, details=details),)
    write_stored(_file_of(folders, id), FORMAT, asdict(record))
    Approvals(folders).store(
        Request(id, origin.agent, origin.run, origin.workspace, "a script", {}, {}, needs, time.time(), None)
    )


def answer(folders: Folders, request: Request, *, is_allowed: bool) -> None:
    record = _record_of(folders, request)
    changes = record.changes if is_allowed == record.is_undone_if_allowed else ()
    outdated = next((each.path for each in changes if state_of(each.path) != each.after), None)
    for change in () if outdated else changes:
        _undo(change, keeps_copy=not record.is_undone_if_allowed)
    Approvals(folders).forget(request.id)
    _file_of(folders, request.id).unlink()
    if outdated:
        raise OrkasError("not_waiting", f"{outdated} has changed again since, so it is left as it is.")


def require_none_in(folders: Folders, workspace: Path) -> None:
    """An agent that the host starts unconfined would obey a file that a script may have changed."""
    for request in Approvals(folders).pending():
        is_here = request.kind == FILE and request.workspace == str(workspace)
        if is_here and not _record_of(folders, request).is_undone_if_allowed:
            raise OrkasError(
                "refused", f"The user must first answer request {request.id}, about a changed file."
            )


def _file_of(folders: Folders, id: str) -> Path:
    return folders.approvals / f"{id}.change"


def _record_of(folders: Folders, request: Request) -> _Record:
    return read_stored(_file_of(folders, request.id), FORMAT, partial(shaped, _Record))


def _undo(change: Change, *, keeps_copy: bool) -> None:
    folder, name = os.path.split(change.path)
    with suppress(FileExistsError):
        os.makedirs(folder)
    parent = open_exactly(folder, HANDLE)
    try:
        if change.after and not keeps_copy:
            os.unlink(name, dir_fd=parent)
        elif change.after:
            names = (f"{name[:200]}{SUFFIX}{f'-{number}' if number else ''}" for number in itertools.count())
            aside = next(each for each in names if not os.path.lexists(f"{folder}/{each}"))
            os.rename(name, aside, src_dir_fd=parent, dst_dir_fd=parent)
        if change.before:
            _write(parent, name, change.before)
    finally:
        os.close(parent)


def _write(parent: int, name: str, state: FileState) -> None:
    if stat.S_ISLNK(state.mode):
        os.symlink(os.fsdecode(state.content), name, dir_fd=parent)
        return
    with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent), "wb") as file:
        os.fchmod(file.fileno(), stat.S_IMODE(state.mode))
        file.write(state.content)
