"""Read the environment that is built for one skill at its first use.

skill-environments/LABEL/DIGEST/environment.json   what it holds, and which build is current
skill-environments/LABEL/DIGEST/locked.json        a project's pinned versions, which the user has agreed to
skill-environments/LABEL/DIGEST/BUILD/             a virtualenv, node_modules and their downloads
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from orkas_host.base.folders import Folders
from orkas_host.base.stored import read_stored
from orkas_host.base.typed_json import parse_as
from orkas_host.dependencies.dependency import Dependency, parse
from orkas_host.dependencies.locked import NOT_LOCKED, LockedDependencies
from orkas_skills.runtime import Runtime
from orkas_skills.skill import Skill, SkillSource, Tier

FORMAT = 1
RECORD, LOCKED = "environment.json", "locked.json"


class EnvironmentOwner(NamedTuple):
    """This names the skill that an environment is for. A namesake from another source gets another."""

    label: str
    place: str
    origin: str

    @classmethod
    def for_skill(cls, skill: Skill[Tier]) -> "EnvironmentOwner":
        return cls.at(skill.source, skill.place)

    @classmethod
    def at(cls, source: SkillSource[Tier], place: str) -> "EnvironmentOwner":
        """In a project, each set of pinned versions has an environment of its own."""
        if source.project:
            return cls(source.project.environments, place, source.project.pins.get(place, ""))
        return cls(source.label, place, source.origin)

    def folder(self, folders: Folders) -> Path:
        digest = hashlib.sha256(ascii(tuple(self)).encode()).hexdigest()[:12]
        return folders.skill_environments / self.label.replace(":", "-") / digest


@dataclass(frozen=True)
class SkillEnvironment:
    path: str
    """The path is absolute, since an environment works only where it was made."""
    requirements: tuple[str, ...]
    """These were installed, and are spelled as `pkg deps --add` takes them."""
    failed: dict[str, str]
    """This maps each requirement that could not be installed to its error."""
    virtualenv: str = ""
    interpreter: str = ""

    def has_tried(self, package: Dependency) -> bool:
        return package.requirement in (*self.requirements, *self.failed)

    @property
    def packages(self) -> list[Dependency]:
        return [*filter(None, map(parse, self.requirements))]

    @property
    def is_intact(self) -> bool:
        """Return whether it still exists: its Python may have been removed, or the data folder moved."""
        return Path(self.path, f"{self.virtualenv}/bin/python" if self.virtualenv else "").exists()


def read_environment(folders: Folders, owner: EnvironmentOwner) -> SkillEnvironment | None:
    file = owner.folder(folders) / RECORD
    try:
        advice = "Delete it, and it is built again."
        return read_stored(file, FORMAT, partial(parse_as, SkillEnvironment), advice)
    except FileNotFoundError:
        return None


def read_locked(folders: Folders, owner: EnvironmentOwner) -> LockedDependencies:
    try:
        advice = "Delete it, and run `orkas project install` again."
        return read_stored(
            owner.folder(folders) / LOCKED, FORMAT, partial(parse_as, LockedDependencies), advice
        )
    except FileNotFoundError:
        return NOT_LOCKED


def are_agreed(folders: Folders, owner: EnvironmentOwner, packages: Iterable[Dependency]) -> bool:
    """Return whether a project's install has shown all of these, so that their build need not ask again."""
    return {package.requirement for package in packages} <= {*read_locked(folders, owner).requires}


def runtime_with(skill: Skill[Tier], environment: SkillEnvironment | None) -> Runtime | None:
    """Return what the skill's code runs with: its own environment, before its package's."""
    runtime = skill.source.runtime
    if environment is None:
        return runtime
    built = Path(environment.path)
    runtime = replace(runtime or Runtime(skill.folder, built / "bin", {}, False), skill_environment=built)
    if not environment.virtualenv:
        return runtime
    for_single_scripts = {scope: each for scope, each in runtime.virtualenvs.items() if scope.endswith(".py")}
    return replace(
        runtime,
        virtualenvs=for_single_scripts | {"": built / environment.virtualenv},
        interpreters=(*runtime.interpreters, *filter(None, [environment.interpreter])),
    )
