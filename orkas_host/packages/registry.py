"""The registry: one record per package, beside its tree.

packages/NAME/package.json          the record
packages/NAME/VERSION/tree/         the repo, byte for byte
packages/NAME/VERSION/files.json    what the tree held when it was installed
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orkas_host.base.errors import OrkasError, describe
from orkas_host.base.folders import Folders
from orkas_host.base.names import is_name
from orkas_host.base.stored import expect, read_stored
from orkas_skills.skill import HostedTier, Problem, Shelf
from orkas_skills.tiers import Watch, ignore

FORMAT = 1
RECORD = "package.json"
TREE = "tree"
FILES = "files.json"


@dataclass(frozen=True)
class HostedSkill:
    place: str
    name: str | None
    """None if its manifest did not load."""


@dataclass(frozen=True)
class Omission:
    path: str
    reason: str


@dataclass(frozen=True)
class Record:
    source: str
    """Without credentials."""
    ref: str | None
    subfolder: str
    commit: str | None
    """None for a plain folder."""
    version: str
    installed_at: float
    enabled: bool
    skills: tuple[HostedSkill, ...]
    left_out: tuple[Omission, ...]
    not_fetched: tuple[Omission, ...]


@dataclass(frozen=True)
class Package:
    folder: Path
    record: Record

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def tree(self) -> Path:
        return self.folder / self.record.version / TREE

    @property
    def shelf(self) -> Shelf[HostedTier]:
        places = tuple(skill.place for skill in self.record.skills)
        return Shelf("package", self.name, self.tree, places, self.record.enabled, self.record.source)


class Registry:
    def __init__(self, folders: Folders) -> None:
        self.root = folders.packages

    def names(self) -> list[str]:
        if not self.root.exists():
            return []
        return sorted(entry.name for entry in os.scandir(self.root) if entry.is_dir() and is_name(entry.name))

    def folder_of(self, name: str) -> Path:
        if name in (names := self.names()):
            return self.root / name
        import difflib

        close = difflib.get_close_matches(name, names, cutoff=0.5)
        hint = f"Did you mean {' or '.join(close)}?" if close else "See `orkas pkg list`."
        raise OrkasError("unknown_package", f"There is no package {name!r}. {hint}")

    def get(self, name: str) -> Package:
        return _read(self.folder_of(name))

    def read_all(self, watch: Watch = ignore) -> tuple[list[Package], list[Problem]]:
        """The packages, oldest first, so that a newcomer never takes over a skill's name."""
        packages, problems = [], []
        watch(self.root)
        for name in self.names():
            watch(self.root / name)
            try:
                packages.append(_read(self.root / name))
            except (OrkasError, OSError) as error:
                problems.append(Problem(self.root / name / RECORD, describe(error)))
        return sorted(packages, key=lambda package: package.record.installed_at), problems


def _read(folder: Path) -> Package:
    return Package(folder, read_stored(folder / RECORD, FORMAT, _parse))


def _parse(fields: dict[str, Any]) -> Record:
    return Record(
        source=expect(str, fields["source"]),
        ref=fields["ref"],
        subfolder=expect(str, fields["subfolder"]),
        commit=fields["commit"] and expect(str, fields["commit"]),
        version=expect(str, fields["version"]),
        installed_at=float(fields["installed_at"]),
        enabled=expect(bool, fields["enabled"]),
        skills=tuple(HostedSkill(expect(str, skill["place"]), skill["name"]) for skill in fields["skills"]),
        left_out=tuple(Omission(**omission) for omission in fields["left_out"]),
        not_fetched=tuple(Omission(**omission) for omission in fields["not_fetched"]),
    )
