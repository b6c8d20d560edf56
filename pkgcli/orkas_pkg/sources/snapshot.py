"""A snapshot lists a source's files before any of them is written."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from orkas_host.packages.records import Omission
from orkas_pkg.sources.limits import refuse_long

FAILED_SUBMODULE = "submodule that cannot be fetched"

Kind = Literal["folder", "file", "executable", "link", "submodule", "special"]


@dataclass(frozen=True, slots=True)
class SnapshotEntry:
    parent: str
    name: str
    kind: Kind
    content: Callable[[], Iterable[bytes]] = tuple
    target: str = ""
    """This is where a link leads, or a submodule's commit."""

    def __post_init__(self) -> None:
        refuse_long(self.path)
        refuse_long(self.target)

    @property
    def path(self) -> str:
        return f"{self.parent}/{self.name}" if self.parent else self.name


@dataclass(frozen=True)
class Snapshot:
    entries: Sequence[SnapshotEntry]
    """Each folder comes before what it holds."""
    commit: str | None = None
    ref: str | None = None
    subfolder: str = ""
    skipped: Sequence[Omission] = ()
    size: int = 0
    """This counts the bytes of a commit's files."""

    def without(self, paths: Iterable[str]) -> "Snapshot":
        left_out = {*paths}
        for entry in self.entries:
            left_out.update([entry.path] if entry.parent in left_out else ())
        return replace(self, entries=[entry for entry in self.entries if entry.path not in left_out])

    @property
    def version(self) -> str:
        """Return the commit, or else a digest of the files."""
        if self.commit:
            return self.commit
        whole = hashlib.sha256()
        for entry in sorted(self.entries, key=lambda entry: entry.path):
            if entry.kind != "folder" and "__pycache__" not in entry.parent:
                digest = hashlib.sha256()
                for chunk in entry.content():
                    digest.update(chunk)
                whole.update(ascii((entry.path, entry.kind, entry.target, digest.digest())).encode())
        return whole.hexdigest()
