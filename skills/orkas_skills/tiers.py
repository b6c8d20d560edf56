"""Reading the skills off shelves. Paths are plain strings here: pathlib is slow over thousands of them."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Generic, Self

from orkas_skills import manifest
from orkas_skills.errors import ManifestError
from orkas_skills.skill import (
    PRECEDENCE,
    FolderIdentity,
    HostedTier,
    SkillLocation,
    SkillProblem,
    SkillSource,
    T,
)

Watch = Callable[[str | Path], None]
"""Told of each folder just before it is read."""

BUNDLED: SkillSource[HostedTier] = SkillSource(
    "marketplace", "marketplace", Path(__file__).parent / "bundled"
)
MAX_DEPTH = 4

_MISNAMED = re.compile(r"skills\.md|skill(\.md)?\.(txt|md|markdown)", re.IGNORECASE)
_NEVER_ENTERED = frozenset({".git", ".trash", ".venv", "__pycache__", "node_modules"})


def ignore(_folder: str | Path) -> None:
    """The `Watch` of a caller that reads once."""


def identity_of(folder: str | Path) -> FolderIdentity:
    status = os.stat(folder)
    return status.st_dev, status.st_ino


def folder_name(label: str, place: str) -> str:
    """A skill at the root of a package goes by the package's name."""
    return place.rpartition("/")[2] or label


class SkillScan(Generic[T]):
    """What the shelves hold, best first. A folder that several links reach is read once."""

    def __init__(self, watch: Watch = ignore, problems: Iterable[SkillProblem] = ()) -> None:
        self.finds: list[SkillLocation[T]] = []
        self.shelves: list[SkillSource[T]] = []
        self.problems = list(problems)
        self._watch = watch
        self._seen: set[FolderIdentity] = set()

    def take(self, shelves: Iterable[SkillSource[T]]) -> Self:
        self.shelves += (shelves := list(shelves))
        for shelf in sorted(shelves, key=lambda shelf: PRECEDENCE.index(shelf.tier)):
            self._watch(shelf.root)
            if shelf.places is None and os.path.lexists(shelf.root):
                self._explore(shelf, "", depth=0)
            for place in shelf.places or ():
                self._visit(shelf, place)
        return self

    def _explore(self, shelf: SkillSource[T], place: str, depth: int) -> None:
        for name in self._visit(shelf, place):
            if depth < MAX_DEPTH and name not in _NEVER_ENTERED:
                self._explore(shelf, f"{place}/{name}".lstrip("/"), depth + 1)

    def _visit(self, shelf: SkillSource[T], place: str) -> Iterable[str]:
        """Load the skill at `place`. If there is none, return the folders that may hold some."""
        folder = f"{shelf.root}/{place}"
        self._watch(folder)
        try:
            identity = identity_of(folder)
            if identity in self._seen:
                return ()
            self._seen.add(identity)
            entries = {entry.name: entry for entry in os.scandir(folder)}
        except NotADirectoryError:
            return ()
        except OSError as error:
            self.problems.append(SkillProblem(Path(folder), f"it cannot be read: {error.strerror}"))
            return ()
        name = manifest.pick_file(entries)
        if name and (place or shelf.places is not None):
            self._load(shelf, place, entries[name], identity)
            return ()
        if name:
            self.problems.append(SkillProblem(Path(folder, name), "it needs a folder of its own"))
        elif shelf.places is not None:
            self.problems.append(SkillProblem(Path(folder, manifest.FILE_NAME), "it is missing"))
        else:
            misnamed = filter(_MISNAMED.fullmatch, entries)
            self.problems += [SkillProblem(Path(folder, name), "rename it to SKILL.md") for name in misnamed]
        # Links come last, so that a skill keeps the place by which it was disabled.
        folders = [
            (entry.is_symlink(), entry.name)
            for entry in entries.values()
            if entry.is_symlink() or entry.is_dir()
        ]
        return [name for _, name in sorted(folders)]

    def _load(
        self, shelf: SkillSource[T], place: str, file: os.DirEntry[str], identity: FolderIdentity
    ) -> None:
        if file.is_symlink():
            self._watch(os.path.dirname(os.path.realpath(file)))
        try:
            loaded = manifest.load(file.path, folder_name(shelf.label, place))
        except ManifestError as error:
            if shelf.enabled:
                self.problems.append(SkillProblem(Path(file), str(error)))
        else:
            if not (loaded.is_stub and shelf.tier == "global"):  # It stands for a skill of another tier.
                self.finds.append(SkillLocation(shelf, place, file.name, identity, loaded))
