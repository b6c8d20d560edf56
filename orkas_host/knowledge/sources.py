"""Store the paths that the user has added, and find the files beneath them."""

import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import partial

from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.folders import Folders
from orkas_host.base.locks import locked
from orkas_host.base.stored import CachedReader, write_stored
from orkas_host.base.typed_json import parse_as
from orkas_host.safety.gitignore import IgnoreRules
from orkas_host.safety.sandbox.paths import Access, PathRules
from orkas_host.safety.sandbox.protected import ProtectedPaths
from orkas_host.tools.files.walking import entries_in

FORMAT = 1
MAX_FILES = 100_000
READER_VERSION = 4
"""This is part of each file's version. Raise it to have all files read again in a new way."""

OFFICE_LOCK = "~$"


@dataclass(frozen=True)
class _StoredSources:
    paths: tuple[str, ...]


_reader = CachedReader(FORMAT, partial(parse_as, _StoredSources))


def added_paths(folders: Folders) -> tuple[str, ...]:
    """Return the real paths, as they were when they were added."""
    try:
        return _reader.read(folders.knowledge).paths
    except FileNotFoundError:
        return ()


@contextmanager
def changing_added_paths(folders: Folders) -> Iterator[list[str]]:
    with locked(folders.locks / "knowledge"):
        yield (paths := [*added_paths(folders)])
        write_stored(folders.knowledge, FORMAT, asdict(_StoredSources((*sorted(set(paths)),))))


def _identity_of(path: str) -> tuple[int, int] | None:
    """Return the device and inode of `path` itself, even if it is a link."""
    with suppress(OSError):
        return (status := os.lstat(path)).st_dev, status.st_ino
    return None


@dataclass
class SourceFiles:
    """These are the files under `roots`. No link is followed, since a script could link to any file."""

    roots: Sequence[str]
    protected: ProtectedPaths
    watch: Callable[[str], object]
    versions: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._identities = [*map(_identity_of, self.roots)]
        usable = [root for root in self.roots if self._is_usable(root)]
        hidden = dict.fromkeys(self.protected.hidden, Access.NONE)
        self.path_rules = PathRules(dict.fromkeys(usable, Access.READ) | hidden)
        for root in usable:
            if os.path.isdir(root):
                self._walk(root)
            else:
                self._add_file(root)

    def has_same_roots(self, roots: Sequence[str]) -> bool:
        """Return whether these are still the same folders. No watch reports a rename further up."""
        return roots == self.roots and [*map(_identity_of, roots)] == self._identities

    def _is_usable(self, root: str) -> bool:
        self.watch(os.path.dirname(root))
        if not os.path.lexists(root) or os.path.realpath(root) != root:
            self.problems[root] = "it is gone, or has become a link"
        elif reason := self.protected.why_not_grantable(root):
            self.problems[root] = reason
        return root not in self.problems

    def _walk(self, root: str) -> None:
        from orkas_host.safety.key_files.detection import GENERATED_FOLDERS, is_key_file_name

        pending = [(root, IgnoreRules())]
        while pending:
            folder, ignore_rules = pending.pop()
            self.watch(folder)
            try:
                entries = entries_in(folder, self.path_rules, ignore_rules := ignore_rules.inside(folder))
            except OSError as error:
                self.problems[folder] = error.strerror or describe_error(error)
                continue
            for path, is_folder in entries:
                name = os.path.basename(path)
                if name.startswith((".", OFFICE_LOCK)) and (is_folder or not is_key_file_name(path)):
                    continue
                if not is_folder:
                    self._add_file(path)
                elif name not in GENERATED_FOLDERS:
                    pending.append((path, ignore_rules))

    def _add_file(self, path: str) -> None:
        from orkas_host.safety.key_files.detection import is_key_file_name  # Slow to import.

        try:
            status = os.lstat(path)
        except OSError as error:
            self.problems[path] = error.strerror or describe_error(error)
            return
        if not stat.S_ISREG(status.st_mode):
            self.left_out[path] = "it is a link, or no regular file"
        elif is_key_file_name(path) and not self._is_keynote(path):
            self.left_out[path] = "its name is that of a file of keys"
        elif len(self.versions) < MAX_FILES:
            version = (READER_VERSION, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            self.versions[path] = " ".join(map(str, version))
        else:
            message = f"The knowledge base would have over {MAX_FILES:,} files. Keep to smaller folders."
            raise OrkasError("too_many", message)

    def _is_keynote(self, path: str) -> bool:
        if path.lower().endswith(".key"):
            with suppress(OrkasError, OSError), self.path_rules.open(path) as file:
                return file.read(4) == b"PK\3\4"
        return False
