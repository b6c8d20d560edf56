"""List a workspace's entries for a checkpoint. No file's content is read here."""

import errno
import os
import stat
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from orkas_host.base.paths import path_and_parents
from orkas_host.conversations.checkpoints.git_state import head_digest
from orkas_host.conversations.checkpoints.versions import GIT_HEAD, SKIPPED, FileVersion, is_folder
from orkas_host.conversations.checkpoints.workspace import MISSING, Workspace
from orkas_host.safety.guard.repos import find_checkout
from orkas_host.safety.sandbox.paths import Access

MAX_ENTRIES = 200_000

CACHES = frozenset({"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"})
BUILD_OUTPUT = frozenset(
    {"_build", "_site", "build", "coverage", "dist", "htmlcov", "obj", "out", "target", "vendor", "Pods"}
    | {".cache", ".gradle", ".next", ".nuxt", ".svelte-kit", ".terraform", ".turbo"}
)
"""These folders are skipped where git ignores them, and are otherwise saved last."""

_DEPENDENCIES = frozenset({"node_modules", ".nox", ".tox"})
_SKIP_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
_WORKTREES = ".orkas/worktrees"


class ScannedFile(NamedTuple):
    version: FileVersion
    stamp: int = 0
    """While the stamp stays the same, so does the content. A stamp of zero promises nothing."""


def with_parents(path: str) -> list[str]:
    return [part[1:] for part in path_and_parents(f"/{path}")][:-1]


@contextmanager
def _skip_unreachable() -> Iterator[None]:
    """Skip a missing or unreadable path. Other errors fail, or the next scan would take files for new."""
    try:
        yield
    except OSError as error:
        if error.errno not in (*MISSING, errno.EACCES):
            raise


class Scan:
    def __init__(self, workspace: Workspace, known: Mapping[str, ScannedFile], *, keeps_scope: bool) -> None:
        """With `keeps_scope`, as in the middle of a turn, a known folder stays scanned or skipped."""
        self.entries: dict[str, ScannedFile] = {}
        self.beyond_limit: list[str] = []
        self._workspace = workspace
        self._known = known
        self._keeps_scope = keeps_scope
        self._now = time.time_ns()
        # The home folder is closed, and yet most of its entries are open.
        writable = (path for path, access in workspace.sandbox.by_path.items() if access == Access.WRITE)
        self._leading_to_writable = {folder for path in writable for folder in path_and_parents(path)}

    def add_all(self) -> None:
        """Go breadth first, so that the limit on entries leaves out only the deepest."""
        if checkout := find_checkout(self._workspace.root):
            self.entries[".git"] = ScannedFile(FileVersion(GIT_HEAD, digest=head_digest(checkout)))
        folders = [""]
        for folder in folders:
            with _skip_unreachable():
                folders += self._add_entries_of(folder)

    def add_file(self, path: str) -> None:
        """Add one file, even in a skipped folder, with the folders above it."""
        if self._workspace.is_writable(path):
            with _skip_unreachable():
                for part in reversed(with_parents(path)):
                    self._add(part, self._workspace.status(part))

    def _add_entries_of(self, folder: str) -> list[str]:
        """Add a folder's entries, and return its subfolders that are to be scanned."""
        stays_scanned = self._keeps_scope and is_folder(self._known_version(folder))
        if len(self.entries) > MAX_ENTRIES and not stays_scanned:
            self.entries[folder] = ScannedFile(FileVersion(SKIPPED))
            self.beyond_limit.append(folder)
            return []
        prefix, subfolders = f"{folder}/" if folder else "", []
        for name, status in self._list(folder):
            if name.casefold() == ".git":
                head = FileVersion(GIT_HEAD, digest=head_digest(self._workspace.real(folder)))
                self.entries[prefix + name] = ScannedFile(head)
            elif status is None:
                self.entries[prefix + name] = ScannedFile(FileVersion(SKIPPED))
            elif self._add(prefix + name, status):
                subfolders.append(prefix + name)
        return subfolders

    def _list(self, folder: str) -> Iterator[tuple[str, os.stat_result | None]]:
        """Yield each entry's name and status. An entry that the sandbox keeps from scripts gets no status."""
        real, sandbox = self._workspace.real(folder), self._workspace.sandbox
        inherited = sandbox.access_to(real)
        with self._workspace.folder(folder, os.O_RDONLY) as handle, os.scandir(handle) as found:
            for entry in found:
                path = f"{real}/{entry.name}"
                access = sandbox.by_path.get(path, inherited)
                is_open = access == Access.WRITE or path in self._leading_to_writable
                try:
                    yield entry.name, entry.stat(follow_symlinks=False) if is_open else None
                except FileNotFoundError:
                    continue

    def _add(self, path: str, status: os.stat_result) -> bool:
        """Add one entry, and return whether it is a folder that is to be scanned."""
        if not stat.S_ISDIR(status.st_mode):
            self.entries[path] = ScannedFile(FileVersion.of(status), self._stamp(status))
            return False
        is_skipped = self._is_skipped(path)
        is_timed = path != _WORKTREES and self._known_version(path) != FileVersion(SKIPPED)
        mtime = status.st_mtime_ns % (1 << 63) if is_timed else 0
        version = FileVersion(SKIPPED, 0, mtime) if is_skipped else FileVersion.of(status)
        self.entries[path] = ScannedFile(version)
        return not is_skipped

    def _stamp(self, status: os.stat_result) -> int:
        """Return 0 for a file written in the clock's current tick, which could be written again unnoticed."""
        tick = 20_000_000 if status.st_ctime_ns % 10**9 else 2 * 10**9
        return hash((status.st_ctime_ns, status.st_ino)) if status.st_ctime_ns + tick < self._now else 0

    def _is_skipped(self, folder: str) -> bool:
        # Otherwise a call that edits `.gitignore` would seem to create or delete all that is in the folder.
        old = self._known_version(folder)
        if self._keeps_scope and old and (old.mode == SKIPPED or is_folder(old)):
            return old.mode == SKIPPED
        name, real = os.path.basename(folder), self._workspace.real(folder)
        return (
            name in CACHES
            or name in _DEPENDENCIES
            or folder == _WORKTREES
            or not os.access(real, os.R_OK | os.X_OK)
            or any(os.access(f"{real}/{marker}", os.F_OK, follow_symlinks=False) for marker in _SKIP_MARKERS)
            or (name in BUILD_OUTPUT and self._workspace.is_ignored(folder, True))
        )

    def _known_version(self, path: str) -> FileVersion | None:
        return self._known[path].version if path in self._known else None
