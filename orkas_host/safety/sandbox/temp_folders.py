"""The temp folders and caches of scripts, and reclaiming their space."""

import fcntl
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from orkas_host.base.atomic import delete_older_than, delete_tree
from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.base.names import actor_folder_name
from orkas_host.safety.permissions.run_locks import is_run_open
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.process.keeper.limits import disk_usage, free_and_reserve

TEMP_DAYS = 7
"""Temp files outlive their run, since a script may have put its result there."""
CACHE_DAYS = 30

_RUN_MARK = "run-"


class TempFolder:
    """A run's or an actor's folder, which holds `tmp` and the host's files that its scripts may read."""

    def __init__(self, folders: Folders, run: Run) -> None:
        name = f"{run.conversation or run.id}-{actor_folder_name(run.actor)}".rstrip("-")
        self.path = Path(os.path.realpath(folders.script_temps), name)
        self._folders = folders
        self._mark = self.path / f"{_RUN_MARK}{run.id}"
        self._lock = threading.Lock()

    def prepare(self) -> str:
        """Return the folder that scripts write."""
        with self._lock:
            reclaim(self._folders)
            if not self._mark.exists():
                delete_older_than(self.path.parent, TEMP_DAYS)
                delete_older_than(self._folders.script_caches, CACHE_DAYS)
                ensure_private_folder(self.path)
                self._mark.touch()
            os.utime(self.path)
        return str(ensure_private_folder(self.path / "tmp"))


@contextmanager
def using(paths: Sequence[str]) -> Iterator[None]:
    """Keep a running script's private folders from being reclaimed."""
    descriptors: list[int] = []
    try:
        for path in paths:
            descriptors.append(os.open(ensure_private_folder(Path(path)), os.O_RDONLY))
            fcntl.flock(descriptors[-1], fcntl.LOCK_SH)
        yield
    finally:
        for handle in descriptors:
            os.close(handle)


def clear_largest(paths: Sequence[str]) -> str | None:
    """Delete the largest of a script's private folders, unless another script uses it. Return which."""
    largest = max(paths, key=disk_usage)
    return largest if _delete_if_unused(Path(largest), Path(largest)) else None


def is_space_short(folders: Folders) -> bool:
    free, reserve = free_and_reserve(str(folders.cache))
    return free < reserve


def reclaim(folders: Folders) -> list[Path]:
    """While space is short, delete the temp files of runs that have ended, the largest first. Return them.

    Small ones stay, since they may be results, and deleting them would not help.
    """
    if not is_space_short(folders):
        return []
    ended = (folder for folder in folders.script_temps.glob("*") if not _is_open(folders, folder))
    sizes = {folder: disk_usage(str(folder)) for folder in ended}
    least = free_and_reserve(str(folders.cache))[1] // 10
    deleted = []
    for folder in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if sizes[folder] > least and is_space_short(folders) and _delete_if_unused(folder / "tmp", folder):
            deleted.append(folder)
    return deleted


def _is_open(folders: Folders, folder: Path) -> bool:
    ids = (mark.name.removeprefix(_RUN_MARK) for mark in folder.glob(f"{_RUN_MARK}*"))
    return any(is_run_open(folders, id) for id in ids)


def _delete_if_unused(locked: Path, folder: Path) -> bool:
    with suppress(BlockingIOError), _exclusively(locked):
        delete_tree(folder)
        return True
    return False


@contextmanager
def _exclusively(folder: Path) -> Iterator[None]:
    try:
        handle = os.open(folder, os.O_RDONLY)
    except (FileNotFoundError, PermissionError):
        yield
        return
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(handle)
