"""Asking the user about a guarded file, after a script has ended.

No call waits for the answer, and the file stays as it is until then.
"""

import hashlib
import os
import stat
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from itertools import count
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.masking import masked
from orkas_host.base.shapes import shaped
from orkas_host.base.stored import read_stored, write_stored
from orkas_host.base.text import differences
from orkas_host.engine.tools import Need
from orkas_host.safety.approvals import FORMAT, Approvals, Request
from orkas_host.safety.runs import Run
from orkas_host.safety.sandbox.comparison import Change, FileState, state_of
from orkas_host.safety.sandbox.paths import HANDLE, open_exactly

FILE = "file"
SUFFIX = ".untrusted"


@dataclass(frozen=True)
class _Record:
    change: Change
    is_undone_if_allowed: bool


def ask_about_change(folders: Folders, run: Run, change: Change) -> str:
    """This is for a change whose author nothing can tell. Return what to tell the caller."""
    what = f"{change.path} was {'changed' if change.after else 'deleted'} while a script ran"
    question = (
        f"{what}, and this system cannot tell by whom. Git, an editor or an agent obeys that file. "
        f"Allow leaves it so. Deny puts back what was there, and keeps the new one as NAME{SUFFIX}."
    )
    _post(folders, run, _Record(change, False), question)
    return f"{what}. It stays so, and the user is asked about it: orkas approvals list"


def ask_to_update(folders: Folders, run: Run, change: Change) -> str:
    """`change` leads from the version in git's index to the file. Return what to tell the caller."""
    what = f"Git could not bring {change.path} up to date, so that now looks modified"
    question = (
        f"{what}. An editor or an agent obeys that file, and a script may not change it. "
        "Allow makes it as git's index has it. Deny leaves it."
    )
    _post(folders, run, _Record(change, True), question)
    return f"{what}. Do not commit it. The user is asked about it: orkas approvals list"


def _post(folders: Folders, run: Run, record: _Record, question: str) -> None:
    """A later request about the same content replaces an earlier one."""
    change = record.change
    id = hashlib.sha256(ascii((change.path, change.after)).encode()).hexdigest()[:8]
    versions = [masked(each.text).splitlines() if each else [] for each in (change.before, change.after)]
    old, new = reversed(versions) if record.is_undone_if_allowed else versions
    need = Need(FILE, question, details=differences(old, new))
    write_stored(folders.approvals / f"{id}.change", FORMAT, asdict(record))
    Approvals(folders).store(
        Request(id, run.agent, run.id, str(run.workspace), "a script", {}, {}, (need,), time.time(), None)
    )


def answer(folders: Folders, request: Request, *, is_allowed: bool) -> None:
    file = folders.approvals / f"{request.id}.change"
    record = read_stored(file, FORMAT, partial(shaped, _Record))
    change, undoes = record.change, is_allowed == record.is_undone_if_allowed
    is_outdated = undoes and state_of(change.path) != change.after
    if undoes and not is_outdated:
        _undo(change, keeps_copy=not record.is_undone_if_allowed)
    Approvals(folders).forget(request.id)
    file.unlink()
    if is_outdated:
        raise OrkasError("not_waiting", f"{change.path} has changed again since, so it is left as it is.")


def require_none_in(folders: Folders, workspace: Path) -> None:
    """An agent that the host starts unconfined would obey such a file."""
    for request in Approvals(folders).pending():
        if request.kind == FILE and request.workspace == str(workspace):
            raise OrkasError(
                "refused", f"The user must first answer request {request.id}, about a changed file."
            )


def _undo(change: Change, *, keeps_copy: bool) -> None:
    folder, name = os.path.split(change.path)
    with suppress(FileExistsError):
        os.makedirs(folder)
    parent = open_exactly(folder, HANDLE)
    try:
        if change.after and not keeps_copy:
            os.unlink(name, dir_fd=parent)
        elif change.after:
            names = (f"{name[:200]}{SUFFIX}{f'-{number}' if number else ''}" for number in count())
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
