"""Track the files and folders that a child has made itself, and so may change freely."""

import os
import sys
import time

from orkas_host.base.paths import path_and_parents

OWN_SECONDS = 600
"""Ownership ends after this, since the user may then work in a folder that a server or a job has made."""

DEPENDENCY_FOLDERS = frozenset({"node_modules", "site-packages"})

_Identity = tuple[int, int, str]
_UNREACHABLE = (0, 0, "")


class Ownership:
    def __init__(self) -> None:
        self._folders: dict[_Identity, float] = {}
        self._files: dict[str, int] = {}
        self._vacated: set[str] = set()

    def owns_folder(self, path: str) -> bool:
        made_at = self._folders.get(_identity_of(path)) if self._folders else None
        return made_at is not None and time.monotonic() - made_at < OWN_SECONDS

    def add_folder(self, path: str) -> None:
        now = time.monotonic()
        while self._folders and now - self._folders[oldest := next(iter(self._folders))] >= OWN_SECONDS:
            del self._folders[oldest]
        if not self.was_vacated(path) and (identity := _identity_of(path)) != _UNREACHABLE:
            self._folders[identity] = now

    def was_vacated(self, path: str) -> bool:
        """Return whether the child has removed a folder at or above `path` that the user may trust."""
        return bool(self._vacated) and not self._vacated.isdisjoint(path_and_parents(path))

    def remove_folder(self, path: str, status: os.stat_result) -> bool:
        """Forget a removed folder, and return whether it was the child's own."""
        if self._folders.pop((status.st_dev, status.st_ino, os.path.basename(path)), None) is not None:
            return True
        if not is_dependency(path):
            self._vacated.add(path)
        return False

    def owns_file(self, path: str) -> bool:
        if (handle := self._files.get(path)) is None:
            return False
        status = os.fstat(handle)
        return _identity_of(path)[:2] == (status.st_dev, status.st_ino)

    def add_file(self, path: str) -> None:
        """Record a file and hold it open, or else a file of the user's could get its name and its inode."""
        self.remove_file(path)
        if sys.platform == "linux":  # Only there does a supervisor see a file being made.
            self._files[path] = os.open(path, os.O_PATH | os.O_NOFOLLOW)

    def remove_file(self, path: str) -> None:
        if path in self._files:
            os.close(self._files.pop(path))

    def remove_locks(self) -> None:
        """Remove the lock files that a killed git has left, which no later child could remove."""
        for path in self._files:
            try:
                if path.endswith((".lock", ".new")) and self.owns_file(path):
                    os.unlink(path)
            except OSError:
                continue


def is_dependency(path: str) -> bool:
    return not DEPENDENCY_FOLDERS.isdisjoint(path.split("/"))


def _identity_of(path: str) -> _Identity:
    try:
        status = os.lstat(path)
    except OSError:
        return _UNREACHABLE
    return status.st_dev, status.st_ino, path.rpartition("/")[2]
