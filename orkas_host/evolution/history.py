"""Record what reflection changes in an agent's files. Each change is stored whole, so it can be undone."""

import difflib
import os
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

from orkas_host.base.atomic import delete_tree, write_atomically
from orkas_host.base.errors import OrkasError
from orkas_host.base.stored import read_stored, write_stored
from orkas_host.base.typed_json import parse_as
from orkas_host.memory.entries import without_header
from orkas_host.memory.notes import memory_lock
from orkas_host.memory.paths import MemoryPaths

FORMAT = 1


@dataclass(frozen=True)
class LearnedChange:
    file: str
    """This path is relative to the agent's folder."""
    before: str | None
    after: str
    reason: str
    id: str = field(default_factory=lambda: os.urandom(4).hex())
    at: float = field(default_factory=time.time)
    is_shown: bool = False
    is_undone: bool = False

    @property
    def diff(self) -> list[str]:
        old, new = (without_header(each).splitlines() for each in (self.before or "", self.after))
        first = "/dev/null" if self.before is None else self.file
        return [*difflib.unified_diff(old, new, first, self.file, lineterm="")]


@dataclass(frozen=True)
class _StoredHistory:
    changes: tuple[LearnedChange, ...]


def content_of(file: Path) -> str | None:
    return file.read_bytes().decode(errors="surrogateescape") if file.exists() else None


class ReflectionHistory:
    def __init__(self, paths: MemoryPaths) -> None:
        self._paths = paths

    def all(self) -> list[LearnedChange]:
        """Return the changes, oldest first."""
        try:
            return [*read_stored(self._paths.changes, FORMAT, partial(parse_as, _StoredHistory)).changes]
        except FileNotFoundError:
            return []

    def apply(self, change: LearnedChange) -> None:
        """Apply a change, under the memory's lock. Record it first, so that no change is ever invisible."""
        self.write([*self.all(), change])
        write_atomically(self._paths.folder / change.file, change.after)

    def undo(self, id: str) -> LearnedChange:
        with memory_lock(self._paths.folders):
            changes = self.all()
            at = [change.id for change in changes].index(id)
            change, file = changes[at], self._paths.folder / changes[at].file
            if change.is_undone:
                raise OrkasError("already_undone", f"{id} has been undone already.")
            if content_of(file) not in (change.after, change.before):
                later = [each for each in changes[at + 1 :] if each.file == change.file]
                ids = ", ".join(change.id for change in reversed(later) if not change.is_undone)
                advice = f"First undo {ids}." if ids else "`orkas memory edit` changes it."
                raise OrkasError("stale", f"{file} has been changed since. {advice}")
            if change.before is not None:
                write_atomically(file, change.before)
            elif file.parent.parent == self._paths.skills and {*file.parent.glob("*")} <= {file}:
                delete_tree(file.parent)
            else:
                file.unlink(missing_ok=True)
            changes[at] = replace(change, is_undone=True, is_shown=True)
            self.write(changes)
        return changes[at]

    def take_unshown(self) -> list[LearnedChange]:
        if all(each.is_shown for each in self.all()):
            return []
        with memory_lock(self._paths.folders):
            changes = self.all()
            self.write([replace(change, is_shown=True) for change in changes])
        return [change for change in changes if not change.is_shown]

    def write(self, changes: Sequence[LearnedChange]) -> None:
        write_stored(self._paths.changes, FORMAT, asdict(_StoredHistory((*changes,))))
