"""What the user has added, and which files that comes to."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import partial

from orkas_host.base.errors import OrkasError, describe
from orkas_host.base.folders import Folders
from orkas_host.base.locks import locked
from orkas_host.base.stored import CachedReader, write_stored
from orkas_host.base.typed_json import parse_as
from orkas_host.safety.key_files.detection import MADE_BY_TOOLS, holds_keys
from orkas_host.safety.sandbox.paths import Access, PathRules
from orkas_host.safety.sandbox.protected import ProtectedPaths
from orkas_host.tools.files.walking import IgnoreRules, entries_in
from orkas_skills.tiers import Watch

FORMAT = 1
MAX_FILES = 100_000
READING = 3
"""Part of each file's version, so that files are read again when the way of reading them has changed."""

A_KEY = "its name is that of a file of keys"
OFFICE_LOCK = "~$"


@dataclass(frozen=True)
class _StoredSources:
    paths: tuple[str, ...]


_file = CachedReader(FORMAT, partial(parse_as, _StoredSources))


def added(folders: Folders) -> tuple[str, ...]:
    """Real paths, as they were when they were added."""
    try:
        return _file.read(folders.knowledge).paths
    except FileNotFoundError:
        return ()


@contextmanager
def changing(folders: Folders) -> Iterator[list[str]]:
    with locked(folders.locks / "knowledge"):
        yield (paths := [*added(folders)])
        write_stored(folders.knowledge, FORMAT, asdict(_StoredSources((*sorted(set(paths)),))))


def _identity_of(path: str) -> tuple[int, int] | None:
    with suppress(OSError):
        return (status := os.lstat(path)).st_dev, status.st_ino
    return None


@dataclass
class SourceFiles:
    """No link is followed, since a script could have put one to any file into an added folder."""

    roots: Sequence[str]
    protected: ProtectedPaths
    watch: Watch
    versions: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._identities = [*map(_identity_of, self.roots)]
        usable = [root for root in self.roots if self._is_usable(root)]
        self.sandbox = PathRules(
            dict.fromkeys(usable, Access.READ) | dict.fromkeys(self.protected.hidden, Access.NONE)
        )
        for root in usable:
            self._walk(root) if os.path.isdir(root) else self._take(root)

    def is_of(self, roots: Sequence[str]) -> bool:
        """No watch tells when a folder further up is renamed, and another takes its place."""
        return roots == self.roots and [*map(_identity_of, roots)] == self._identities

    def _is_usable(self, root: str) -> bool:
        self.watch(os.path.dirname(root))
        if not os.path.lexists(root) or os.path.realpath(root) != root:
            self.problems[root] = "it is gone, or has become a link"
        elif reason := self.protected.why_closed(root):
            self.problems[root] = reason
        return root not in self.problems

    def _walk(self, root: str) -> None:
        ahead = [(root, IgnoreRules())]
        while ahead:
            folder, ignoring = ahead.pop()
            self.watch(folder)
            try:
                entries = entries_in(folder, self.sandbox, ignoring := ignoring.inside(folder))
            except OSError as error:
                self.problems[folder] = error.strerror or describe(error)
                continue
            for path, is_folder in entries:
                name = os.path.basename(path)
                if name.startswith((".", OFFICE_LOCK)) and (is_folder or not holds_keys(path)):
                    continue
                if not is_folder:
                    self._take(path)
                elif name not in MADE_BY_TOOLS:
                    ahead.append((path, ignoring))

    def _take(self, path: str) -> None:
        try:
            status = os.lstat(path)
        except OSError as error:
            self.problems[path] = error.strerror or describe(error)
            return
        if not stat.S_ISREG(status.st_mode):
            self.left_out[path] = "it is a link, or no regular file"
        elif holds_keys(path) and not self._is_keynote(path):
            self.left_out[path] = A_KEY
        elif len(self.versions) < MAX_FILES:
            self.versions[path] = (
                f"{READING} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            )
        else:
            message = f"The knowledge base would have over {MAX_FILES:,} files. Keep to smaller folders."
            raise OrkasError("too_many", message)

    def _is_keynote(self, path: str) -> bool:
        if path.lower().endswith(".key"):
            with suppress(OrkasError, OSError), self.sandbox.open(path) as file:
                return file.read(4) == b"PK\3\4"
        return False
