"""Notice changes in a project's `node_modules` or `.venv`, which confined code can edit.

They are too large to watch, so they are compared when code that has a secret or a host is about to start.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.stored import read_stored, write_stored

FORMAT = 1

_TOP = re.compile(r".*/(node_modules|\.venv)(?=/|$)")
_CACHES = frozenset({".DS_Store", ".cache", ".lock", ".tmp", ".vite", ".vite-temp", "__pycache__"})

Files = Mapping[str, list[str]]
"""This maps each file to its time of change and a digest of its content."""


def install_folders(loads: Iterable[str]) -> list[str]:
    """`loads` are the paths at which code looks for packages. One that exists brings all beside it."""
    return sorted({top[0] for path in loads if os.path.lexists(path) and (top := _TOP.match(path))})


class InstalledPackages:
    def __init__(self, folders: Folders, loads: Iterable[str]) -> None:
        self._records = folders.installed_packages
        self._tops = install_folders(loads)

    def first_change(self) -> str | None:
        for top in self._tops:
            accepted = self._accepted(top)
            present = dict(_files_in(top, accepted))
            if changed := _contents(accepted) ^ _contents(present):
                return min(changed)[0] if accepted else top
            self._store(top, present, accepted)
        return None

    def require_unchanged(self) -> None:
        if path := self.first_change():
            raise OrkasError(
                "packages_changed",
                f"It has a secret or a host, and would load {path}, which is new since the user agreed to "
                "it. After an install that they wanted, the user can run: orkas project install",
            )

    def accept(self) -> None:
        for top in self._tops:
            accepted = self._accepted(top)
            self._store(top, dict(_files_in(top, accepted)), accepted)

    def _accepted(self, top: str) -> Files:
        """Without a record, the user is asked again."""
        with suppress(FileNotFoundError, OrkasError):
            return read_stored(self._record_of(top), FORMAT, lambda fields: dict(fields["files"]))
        return {}

    def _store(self, top: str, files: Files, stored: Files) -> None:
        if files != stored:
            write_stored(self._record_of(top), FORMAT, {"files": files})

    def _record_of(self, top: str) -> Path:
        return self._records / f"{hashlib.sha256(os.fsencode(top)).hexdigest()[:32]}.json"


def _contents(files: Files) -> set[tuple[str, str]]:
    return {(path, content) for path, (_, content) in files.items()}


def _files_in(top: str, known: Files) -> Iterator[tuple[str, list[str]]]:
    """Read only the files whose time of change is new, which no program can set back."""
    folders = [top] if os.path.isdir(top) else []
    for folder in folders:
        for entry in (each for each in os.scandir(folder) if each.name not in _CACHES):
            if entry.is_dir(follow_symlinks=False):
                folders.append(entry.path)
                continue
            time, was = str(entry.stat(follow_symlinks=False).st_ctime_ns), known.get(entry.path)
            yield entry.path, was if was and was[0] == time else [time, _content_of(entry)]


def _content_of(entry: os.DirEntry[str]) -> str:
    if not entry.is_file(follow_symlinks=False):
        return f"-> {os.readlink(entry)}" if entry.is_symlink() else ""
    with open(entry, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
