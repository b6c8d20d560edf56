"""Asking the user about a guarded file that has changed while nothing could tell who changed it.

No call waits for the answer. The file stays as it is unless the user denies it.
"""

import hashlib
import os
import stat
import time
from contextlib import suppress
from dataclasses import asdict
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


def post(folders: Folders, run: Run, change: Change) -> str:
    """Return what to tell the caller. Scripts that overlap post the same request."""
    id = hashlib.sha256(ascii((change.path, change.after)).encode()).hexdigest()[:8]
    what = f"{change.path} was {'changed' if change.after else 'deleted'} while a script ran"
    question = (
        f"{what}, and this system cannot tell by whom. Git, an editor or an agent obeys that file. "
        f"Allow leaves it so. Deny puts back what was there, and keeps the new one as NAME{SUFFIX}."
    )
    before, after = (masked(each.text).splitlines() if each else [] for each in (change.before, change.after))
    need = Need(FILE, question, details=differences(before, after))
    request = Request(
        id, run.agent, run.id, str(run.workspace), "a script", {}, {}, (need,), time.time(), None
    )
    write_stored(folders.approvals / f"{id}.change", FORMAT, asdict(change))
    Approvals(folders).store(request)
    return f"{what}. It stays so, and the user is asked about it: orkas approvals list"


def answer(folders: Folders, request: Request, *, keep: bool) -> None:
    record = folders.approvals / f"{request.id}.change"
    change = read_stored(record, FORMAT, partial(shaped, Change))
    is_outdated = not keep and state_of(change.path) != change.after
    if not (keep or is_outdated):
        _undo(change)
    Approvals(folders).forget(request.id)
    record.unlink()
    if is_outdated:
        raise OrkasError("not_waiting", f"{change.path} has changed again since, so it is left as it is.")


def require_none_in(folders: Folders, workspace: Path) -> None:
    """An agent that the host starts unconfined would obey such a file."""
    for request in Approvals(folders).pending():
        if request.kind == FILE and request.workspace == str(workspace):
            raise OrkasError(
                "refused", f"The user must first answer request {request.id}, about a changed file."
            )


def _undo(change: Change) -> None:
    folder, name = os.path.split(change.path)
    with suppress(FileExistsError):
        os.makedirs(folder)
    parent = open_exactly(folder, HANDLE)
    try:
        if change.after:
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
