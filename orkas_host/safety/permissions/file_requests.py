"""Ask the user about a guarded file, after a script has ended.

No call waits for the answer, and the file stays as it is until then.
"""

import hashlib
import itertools
import os
import re
import stat
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.masking import masked
from orkas_host.base.stored import read_stored, write_stored
from orkas_host.base.text import diff_lines
from orkas_host.base.typed_json import parse_as
from orkas_host.engine.tools import Permission
from orkas_host.safety.guard.new_skills import SUFFIX, risky_skills
from orkas_host.safety.guard.ownership import is_dependency
from orkas_host.safety.permissions.approval_request import ApprovalRequest
from orkas_host.safety.permissions.approvals import FORMAT, Approvals
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.sandbox.comparison import FileState, GuardedChange, state_of
from orkas_host.safety.sandbox.paths import PATH_ONLY, open_without_links

FILE = "file"

_HELD = re.compile(rf"((.*)/\.claude(/skills)?){re.escape(SUFFIX)}~*", re.DOTALL)


@dataclass(frozen=True)
class ChangeOrigin:
    """A request is listed under this agent and run."""

    agent: str
    run: str
    workspace: str

    @classmethod
    def of(cls, run: Run) -> "ChangeOrigin":
        return cls(run.agent, run.id, str(run.workspace))


@dataclass(frozen=True)
class _FileRequest:
    change: GuardedChange
    is_undone_if_allowed: bool
    is_of_skills: bool = False
    """If this is true, the change is about a renamed folder, and its text is what the user is shown."""


def ask_about_change(folders: Folders, origin: ChangeOrigin, change: GuardedChange, when: str) -> str:
    """Ask about a change whose author is unknown. Return a message for the caller."""
    what = f"{change.path} was {'changed' if change.after else 'deleted'} {when}"
    question = (
        f"{what}, and this system cannot tell by whom. Git, an editor or an agent obeys that file. "
        f"Allow leaves it so. Deny puts back what was there, and keeps the new one as NAME{SUFFIX}."
    )
    _post(folders, origin, _FileRequest(change, False), question, _differences(change.before, change.after))
    return f"{what}. It stays so, and the user is asked about it: orkas approvals list"


def ask_to_update(folders: Folders, origin: ChangeOrigin, change: GuardedChange) -> str:
    """Ask to reset a file to its version in git's index, `change.before`. Return a message for the caller."""
    what = f"Git could not bring {change.path} up to date, so that now looks modified"
    question = (
        f"{what}. An editor or an agent obeys that file, and a script may not change it. "
        "Allow makes it as git's index has it. Deny leaves it."
    )
    _post(folders, origin, _FileRequest(change, True), question, _differences(change.after, change.before))
    return f"{what}. Do not commit it. The user is asked about it: orkas approvals list"


def is_held_skills_folder(folder: str) -> bool:
    """Return whether the guard has renamed this folder. A dependency's skills do not count."""
    return bool(_HELD.fullmatch(folder)) and os.path.lexists(folder) and not is_dependency(folder)


def ask_to_use_skills(folders: Folders, origin: ChangeOrigin, folder: str) -> str:
    """Ask to give a held skills folder its name back. Return a message for the caller."""
    what = f"A script has written skills that could run code unasked, so their folder is renamed to {folder}"
    question = f"{what}. Claude Code would load them. Allow gives the folder its name back. Deny leaves it."
    state = _describe_skills(folder)
    record = _FileRequest(GuardedChange(folder, None, state), is_undone_if_allowed=True, is_of_skills=True)
    _post(folders, origin, record, question, _differences(None, state))
    return f"{what}. Do not commit that. The user is asked about it: orkas approvals list"


def _describe_skills(held: str) -> FileState | None:
    if not ((found := _HELD.fullmatch(held)) and os.path.lexists(held)):
        return None
    skills = risky_skills(held if found[3] else f"{held}/skills", found[2])
    return FileState("".join(f"Skill {name}:\n{text}\n" for name, text in sorted(skills.items())), 0)


def _differences(*versions: FileState | None) -> list[str]:
    return diff_lines(*(masked(state.text).splitlines() if state else [] for state in versions))


def _post(folders: Folders, by: ChangeOrigin, record: _FileRequest, question: str, diff: list[str]) -> None:
    """Store a request. It replaces an earlier one about the same content."""
    id = hashlib.sha256(ascii((record.change.path, record.change.after)).encode()).hexdigest()[:8]
    needs = (Permission(FILE, question, details=diff),)
    write_stored(_record_path(folders, id), FORMAT, asdict(record))
    request = ApprovalRequest(
        id, by.agent, by.run, by.workspace, "a script", {}, {}, needs, time.time(), None
    )
    Approvals(folders).store(request)


def answer(folders: Folders, request: ApprovalRequest, *, is_allowed: bool) -> None:
    record = _read_record(folders, request)
    change, undoes = record.change, is_allowed == record.is_undone_if_allowed
    read_state = _describe_skills if record.is_of_skills else state_of
    is_outdated = undoes and read_state(change.path) != change.after
    if undoes and not is_outdated:
        if record.is_of_skills:
            os.rename(change.path, change.path.rstrip("~").removesuffix(SUFFIX))
        else:
            _undo(change, keeps_copy=not record.is_undone_if_allowed)
    Approvals(folders).remove(request.id)
    _record_path(folders, request.id).unlink()
    if is_outdated:
        raise OrkasError("not_waiting", f"{change.path} has changed again since, so it is left as it is.")


def require_no_pending_change(folders: Folders, workspace: Path) -> None:
    """Refuse while a changed file waits for an answer, since an unconfined agent would obey that file."""
    for request in Approvals(folders).waiting():
        is_here = request.kind == FILE and request.workspace == str(workspace)
        if is_here and not _read_record(folders, request).is_undone_if_allowed:
            message = f"The user must first answer request {request.id}, about a changed file."
            raise OrkasError("refused", f"{message} See: orkas approvals list")


def _record_path(folders: Folders, id: str) -> Path:
    return folders.approvals / f"{id}.change"


def _read_record(folders: Folders, request: ApprovalRequest) -> _FileRequest:
    return read_stored(_record_path(folders, request.id), FORMAT, partial(parse_as, _FileRequest))


def _undo(change: GuardedChange, *, keeps_copy: bool) -> None:
    folder, name = os.path.split(change.path)
    with suppress(FileExistsError):
        os.makedirs(folder)
    parent = open_without_links(folder, PATH_ONLY)
    try:
        if change.after and not keeps_copy:
            os.unlink(name, dir_fd=parent)
        elif change.after:
            names = (f"{name[:200]}{SUFFIX}{f'-{number}' if number else ''}" for number in itertools.count())
            copy_name = next(each for each in names if not os.path.lexists(f"{folder}/{each}"))
            os.rename(name, copy_name, src_dir_fd=parent, dst_dir_fd=parent)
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
