"""Reading the skills off shelves."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic

from orkas_skills import manifest
from orkas_skills.errors import ManifestError
from orkas_skills.skill import PRECEDENCE, Find, FolderIdentity, HostedTier, Problem, Shelf, T

Watch = Callable[[Path], None]
"""Told of each folder just before it is read."""

BUNDLED: Shelf[HostedTier] = Shelf("marketplace", "marketplace", Path(__file__).parent / "bundled")
MAX_DEPTH = 4

_NEVER_ENTERED = frozenset({".git", ".trash", ".venv", "__pycache__", "node_modules"})


def ignore(_folder: Path) -> None:
    """The `Watch` of a caller that reads once."""


def identity_of(folder: Path) -> FolderIdentity:
    status = os.stat(folder)
    return status.st_dev, status.st_ino


@dataclass
class Stock(Generic[T]):
    """What the shelves hold, best first. A folder that several links reach is read once."""

    watch: Watch = ignore
    finds: list[Find[T]] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    _seen: set[FolderIdentity] = field(default_factory=set)

    def take(self, shelves: Iterable[Shelf[T]]) -> "Stock[T]":
        for shelf in sorted(shelves, key=lambda shelf: PRECEDENCE.index(shelf.tier)):
            if shelf.places is None:
                self._explore(shelf, "", depth=0)
            for place in shelf.places or ():
                self._visit(shelf, place)
        return self

    def _explore(self, shelf: Shelf[T], place: str, depth: int) -> None:
        if not place and not shelf.root.exists():
            self.watch(shelf.root)
            return
        for name in self._visit(shelf, place):
            if depth < MAX_DEPTH and name not in _NEVER_ENTERED:
                self._explore(shelf, f"{place}/{name}".lstrip("/"), depth + 1)

    def _visit(self, shelf: Shelf[T], place: str) -> Iterable[str]:
        """Load the skill at `place`. If there is none, return the folders that may hold some."""
        folder = shelf.root / place
        self.watch(folder)
        try:
            identity = identity_of(folder)
            if identity in self._seen:
                return ()
            self._seen.add(identity)
            entries = {entry.name: entry for entry in os.scandir(folder)}
        except NotADirectoryError:
            return ()
        except OSError as error:
            self.problems.append(Problem(folder, f"it cannot be read: {error.strerror}"))
            return ()
        name = manifest.pick_file(entries)
        if name is None:
            if shelf.places is not None:
                self.problems.append(Problem(folder / manifest.FILE_NAME, "it is missing"))
        elif place or shelf.places is not None:
            self._load(shelf, place, folder / name, identity, linked=entries[name].is_symlink())
            return ()
        else:
            self.problems.append(Problem(folder / name, "it needs a folder of its own"))
        return sorted(_folders_among(entries.values()))

    def _load(
        self, shelf: Shelf[T], place: str, file: Path, identity: FolderIdentity, *, linked: bool
    ) -> None:
        if linked:
            self.watch(Path(os.path.realpath(file)).parent)
        try:
            loaded = manifest.load(file, folder_name(shelf.label, place))
        except ManifestError as error:
            if shelf.enabled:
                self.problems.append(Problem(file, str(error)))
        else:
            self.finds.append(Find(shelf, place, file, identity, loaded))


def folder_name(label: str, place: str) -> str:
    """A skill at the root of a package goes by the package's name."""
    return place.rpartition("/")[2] or label


def _folders_among(entries: Iterable[os.DirEntry[str]]) -> Iterator[str]:
    return (entry.name for entry in entries if entry.is_symlink() or entry.is_dir())
