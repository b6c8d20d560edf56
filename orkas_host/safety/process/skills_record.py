"""Hold back a child's new skills if its keeper is killed before it can, and even if the host is killed too.

A record is a line of JSON that says whose child it is, followed by the entries that `NewSkills` appends.
The host and the keeper share its lock, so a record that is not locked has been abandoned.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import astuple
from functools import partial
from pathlib import Path

from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.base.locks import locked
from orkas_host.base.paths import is_within
from orkas_host.safety.guard.new_skills import hold_back_if_risky, unchecked_projects
from orkas_host.safety.permissions.file_requests import ChangeOrigin, ask_to_use_skills
from orkas_host.safety.sandbox.spec import supervisors_lock

FORMAT = 1


@contextmanager
def recording_skills(folders: Folders, origin: ChangeOrigin, remarks: list[str]) -> Iterator[int]:
    """Yield a descriptor for the keeper. Afterwards `remarks` holds what to tell the caller."""
    finish_abandoned_records(folders)
    path = ensure_private_folder(folders.locks) / f"{os.urandom(8).hex()}.skills"
    with ExitStack() as stack:
        descriptor = 0
        with suppress(OSError):  # A full disk must not stop the script that would free it.
            new = path.with_suffix(".new")  # Until it is locked, it would look abandoned.
            file = stack.enter_context(new.open("ab", buffering=0))
            stack.callback(new.unlink, missing_ok=True)
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(json.dumps({"format": FORMAT, "origin": astuple(origin)}).encode() + b"\n")
            new.rename(path)
            stack.callback(lambda: remarks.extend(_finish(folders, path)))
            descriptor = file.fileno()
        yield descriptor


def finish_abandoned_records(folders: Folders) -> None:
    for path in folders.locks.glob("*.skills"):
        with suppress(OSError), locked(path, wait=False):
            _finish(folders, path)


def _finish(folders: Folders, path: Path) -> list[str]:
    remarks = []
    for origin, project in _unchecked_in(path):
        is_guarded = partial(is_within, folder=origin.workspace)
        # With the lock, no script can swap a link in while the host, which is unconfined, works there.
        with suppress(OSError), locked(Path(supervisors_lock(folders))):
            if renamed := hold_back_if_risky(project, is_guarded, is_last_check=True):
                remarks.append(ask_to_use_skills(folders, origin, renamed[1]))
    path.unlink(missing_ok=True)
    return remarks


def _unchecked_in(path: Path) -> list[tuple[ChangeOrigin, str]]:
    """A power cut can damage the first line only while there is no entry, since each entry is synced."""
    try:
        header, _, entries = path.read_bytes().partition(b"\n")
        origin = ChangeOrigin(*json.loads(header)["origin"])
    except (FileNotFoundError, KeyError, TypeError, ValueError):
        return []
    return [(origin, project) for project in unchecked_projects(entries)]
