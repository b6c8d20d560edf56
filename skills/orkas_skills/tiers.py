"""Scan sources for skills. Paths are plain strings here, since pathlib is slow over thousands of them."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Generic, Self

from orkas_skills import manifest
from orkas_skills.errors import ManifestError
from orkas_skills.plugin import PluginFile
from orkas_skills.skill import PRECEDENCE, FolderIdentity, SkillLocation, SkillProblem, SkillSource, T

Watch = Callable[[str | Path], None]
"""This is called with each folder just before it is read."""

BUNDLED_FOLDER = Path(__file__).parent / "bundled"
MAX_DEPTH = 4
PRIVATE_NAME = re.compile(r"\.git|\.env(\.(?!example$|sample$|template$).*)?", re.IGNORECASE)

_MISNAMED = re.compile(r"skills\.md|skill(\.md)?\.(txt|md|markdown)", re.IGNORECASE)
_NEVER_ENTERED = frozenset({".git", ".trash", ".venv", "__pycache__", "node_modules"})


def watch_nothing(_folder: str | Path) -> None:
    """Watch nothing, for a caller that reads only once."""


def identity_of(folder: str | Path) -> FolderIdentity:
    status = os.stat(folder)
    return status.st_dev, status.st_ino


def folder_name(label: str, place: str) -> str:
    """Return a skill's folder name. One at the root of a package goes by the package's name."""
    return place.rpartition("/")[2] or label


class SkillScan(Generic[T]):
    """A scan collects the sources' skills, best first. A folder that several links reach is read once."""

    def __init__(self, watch: Watch = watch_nothing, problems: Iterable[SkillProblem] = ()) -> None:
        self.locations: list[SkillLocation[T]] = []
        self.sources: list[SkillSource[T]] = []
        self.problems = list(problems)
        self.has_links = self.has_aliases = False
        """With aliases, a change in one folder may concern a skill in another."""
        self._watch = watch
        self._seen: set[FolderIdentity] = set()

    def add_sources(self, sources: Iterable[SkillSource[T]]) -> Self:
        self.sources += (sources := list(sources))
        for source in sorted(sources, key=lambda source: PRECEDENCE.index(source.tier)):
            self._watch(source.root)
            if source.places is None and os.path.lexists(source.root):
                self._explore(source, "", depth=0, is_linked=False)
            for place in source.places or ():
                self._visit(source, place, is_linked=True)
            for file in (file for plugin in source.plugins for file in plugin.files):
                self._load_plugin_file(source, file)
        return self

    def add_entry(self, source: SkillSource[T], name: str) -> Self:
        """Scan one entry at the top of a source whose skills are whichever are there."""
        if os.path.lexists(path := source.root / name) and name not in _NEVER_ENTERED:
            self._explore(source, name, depth=1, is_linked=path.is_symlink())
        return self

    def _load_plugin_file(self, source: SkillSource[T], file: PluginFile) -> None:
        folder, name = os.path.split(path := f"{source.root}/{file.place}")
        self._watch(folder)
        try:
            loaded = manifest.load(path, file.name, file.kind)
            self.locations.append(SkillLocation(source, file.place, name, identity_of(path), loaded))
        except (ManifestError, OSError) as error:
            self.problems += [SkillProblem(Path(path), str(error))] if source.enabled else []

    def _explore(self, source: SkillSource[T], place: str, depth: int, *, is_linked: bool) -> None:
        self.has_links |= is_linked
        for entry in self._visit(source, place, is_linked=is_linked):
            if depth < MAX_DEPTH and entry.name not in _NEVER_ENTERED:
                inner = f"{place}/{entry.name}".lstrip("/")
                self._explore(source, inner, depth + 1, is_linked=is_linked or entry.is_symlink())

    def _visit(self, source: SkillSource[T], place: str, *, is_linked: bool) -> list[os.DirEntry[str]]:
        """Load the skill at `place`. If there is none, return the folders that may hold some."""
        folder = f"{source.root}/{place}"
        self._watch(folder)
        try:
            identity = identity_of(folder)
            if identity in self._seen:
                self.has_aliases = True
                return []
            self._seen.add(identity)
            entries = {entry.name: entry for entry in os.scandir(folder)}
        except NotADirectoryError:
            return []
        except OSError as error:
            self.problems.append(SkillProblem(Path(folder), f"it cannot be read: {error.strerror}"))
            return []
        name = manifest.pick_file(entries)
        if name and (place or source.places is not None):
            private = tuple(filter(PRIVATE_NAME.fullmatch, entries))
            self._load(source, place, entries[name], identity, private, is_linked=is_linked)
            return []
        if name:
            self.problems.append(SkillProblem(Path(folder, name), "it needs a folder of its own"))
        elif source.places is not None:
            self.problems.append(SkillProblem(Path(folder, manifest.FILE_NAME), "it is missing"))
        else:
            misnamed = filter(_MISNAMED.fullmatch, entries)
            self.problems += [SkillProblem(Path(folder, name), "rename it to SKILL.md") for name in misnamed]
        # Links come last, so that a skill keeps the place by which it was disabled.
        folders = [entry for entry in entries.values() if entry.is_symlink() or entry.is_dir()]
        return sorted(folders, key=lambda entry: (entry.is_symlink(), entry.name))

    def _load(
        self,
        source: SkillSource[T],
        place: str,
        file: os.DirEntry[str],
        identity: FolderIdentity,
        private: tuple[str, ...],
        *,
        is_linked: bool,
    ) -> None:
        if file.is_symlink():
            is_linked = self.has_aliases = True
            self._watch(os.path.dirname(os.path.realpath(file)))
        try:
            loaded = manifest.load(file.path, folder_name(source.name, place))
        except ManifestError as error:
            if source.enabled and (
                os.path.exists(file) or not source.origin
            ):  # The install lists dead links.
                self.problems.append(SkillProblem(Path(file), str(error)))
        else:
            if not (loaded.is_stub and source.tier == "global"):  # It stands for a skill of another tier.
                self.locations.append(
                    SkillLocation(
                        source,
                        place,
                        file.name,
                        identity,
                        loaded,
                        private_files=private,
                        may_be_linked=is_linked,
                    )
                )
