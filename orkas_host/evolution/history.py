"""What reflection has changed in an agent's files. Each change is recorded whole, so it can be undone."""

import difflib
import os
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

from orkas_host.base.atomic import delete, write_atomically
from orkas_host.base.errors import OrkasError
from orkas_host.base.stored import read_stored, write_stored
from orkas_host.base.typed_json import parse_as
from orkas_host.memory.entries import unstamped
from orkas_host.memory.notes import changing
from orkas_host.memory.paths import MemoryPaths

FORMAT = 1


@dataclass(frozen=True)
class LearnedChange:
    file: str
    """From the agent's folder."""
    before: str | None
    after: str
    reason: str
    id: str = field(default_factory=lambda: os.urandom(4).hex())
    at: float = field(default_factory=time.time)
    is_shown: bool = False
    is_undone: bool = False

    @property
    def diff(self) -> list[str]:
        old, new = (unstamped(each).splitlines() for each in (self.before or "", self.after))
        first = "/dev/null" if self.before is None else self.file
        return [*difflib.unified_diff(old, new, first, self.file, lineterm="")]


@dataclass(frozen=True)
class _File:
    changes: tuple[LearnedChange, ...]


def content_of(file: Path) -> str | None:
    return file.read_bytes().decode(errors="surrogateescape") if file.exists() else None


class ReflectionHistory:
    def __init__(self, mind: MemoryPaths) -> None:
        self._mind = mind

    def all(self) -> list[LearnedChange]:
        """Oldest first."""
        try:
            return [*read_stored(self._mind.changes, FORMAT, partial(parse_as, _File)).changes]
        except FileNotFoundError:
            return []

    def make(self, change: LearnedChange) -> None:
        """Within `changing`. It is recorded first, so that no change is ever made that cannot be seen."""
        self.write([*self.all(), change])
        write_atomically(self._mind.folder / change.file, change.after)

    def undo(self, id: str) -> LearnedChange:
        with changing(self._mind.folders):
            changes = self.all()
            at = [each.id for each in changes].index(id)
            change, file = changes[at], self._mind.folder / changes[at].file
            if change.is_undone:
                raise OrkasError("already_undone", f"{id} has been undone already.")
            if content_of(file) not in (change.after, change.before):
                later = [
                    each.id for each in changes[at + 1 :] if each.file == change.file and not each.is_undone
                ]
                advice = (
                    f"First undo {', '.join(reversed(later))}."
                    if later
                    else "`orkas memory edit` changes it."
                )
                raise OrkasError("stale", f"{file} has been changed since. {advice}")
            if change.before is not None:
                write_atomically(file, change.before)
            elif file.parent.parent == self._mind.skills and {*file.parent.glob("*")} <= {file}:
                delete(file.parent)
            else:
                file.unlink(missing_ok=True)
            changes[at] = replace(change, is_undone=True, is_shown=True)
            self.write(changes)
        return changes[at]

    def take_unshown(self) -> list[LearnedChange]:
        if all(each.is_shown for each in self.all()):
            return []
        with changing(self._mind.folders):
            changes = self.all()
            self.write([replace(each, is_shown=True) for each in changes])
        return [each for each in changes if not each.is_shown]

    def write(self, changes: Sequence[LearnedChange]) -> None:
        write_stored(self._mind.changes, FORMAT, asdict(_File((*changes,))))
