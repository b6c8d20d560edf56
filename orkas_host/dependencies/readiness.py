"""Tell whether skills are ready to run. Their dependencies are cached, since a list may have hundreds."""

import json
import os
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from typing import Any

from orkas_host import __version__
from orkas_host.base.folders import Folders
from orkas_host.dependencies.dependency import INTERPRETER, Dependency
from orkas_host.dependencies.environments import EnvironmentOwner
from orkas_host.dependencies.status import SkillStatus
from orkas_skills.skill import Skill, Tier

Secrets = Set[tuple[str, str]]
"""Each pair is a package's name and the name of a secret that it has."""


class Readiness:
    def __init__(self, folders: Folders, path: str, secrets: Secrets) -> None:
        """`path` is where programs are looked for."""
        self._folders = folders
        self._path = path
        self._secrets = secrets
        self._programs: dict[str, bool] = {}

    def unmet_by_skill(self, skills: Iterable[Skill[Tier]]) -> dict[str, list[Dependency]]:
        """Return what each skill still lacks, by its key."""
        caches: dict[str, _DependencyCache] = {}
        unmet = {}
        for skill in skills:
            if (label := EnvironmentOwner.for_skill(skill).label) not in caches:
                caches[label] = _DependencyCache(self._folders, label)
            unmet[skill.key] = [*self.unmet(skill, caches[label].needs_of(skill))]
        for cache in caches.values():
            cache.save()
        return unmet

    def is_ready(self, skill: Skill[Tier]) -> bool:
        """Stop at the first unmet dependency, which spares an install most of the inference."""
        from orkas_host.dependencies.inference import DependencyInference  # Slow to import.

        return not any(self.unmet(skill, DependencyInference(skill)))

    def unmet(self, skill: Skill[Tier], needs: Iterable[Dependency]) -> Iterator[Dependency]:
        status = None
        for each in (each for each in needs if each.name != INTERPRETER):
            if not self._is_met(status := status or SkillStatus(self._folders, skill), each):
                yield each

    def _is_met(self, status: SkillStatus, dependency: Dependency) -> bool:
        if dependency.is_package:
            return status.has(dependency)
        if dependency.kind == "secret":
            return (status.skill.source.owner, dependency.name) in self._secrets
        if dependency.name not in self._programs:
            self._programs[dependency.name] = status.has_program(dependency.name, self._path)
        return self._programs[dependency.name]


class _DependencyCache:
    """This caches the dependencies of one package's skills, or of the custom skills."""

    def __init__(self, folders: Folders, label: str) -> None:
        self._file = folders.skill_needs / f"{label}.json"
        self._entries: dict[str, Any] = {}
        self._has_changed = False
        with suppress(OSError, ValueError):
            self._entries = dict(json.loads(self._file.read_bytes()))

    def needs_of(self, skill: Skill[Tier]) -> list[Dependency]:
        key = _cache_key(skill)
        if (entry := self._entries.get(skill.place)) is None or entry[0] != key:
            from orkas_host.dependencies.inference import DependencyInference  # Slow to import.

            entry = self._entries[skill.place] = [key, DependencyInference(skill).all()]
            self._has_changed = True
        return [Dependency(*each) for each in entry[1]]

    def save(self) -> None:
        if self._has_changed:
            from orkas_host.base.atomic import write_atomically

            with suppress(OSError):
                write_atomically(self._file, json.dumps(self._entries))


def _cache_key(skill: Skill[Tier]) -> str:
    """Return the cache key. A package's files change only with its state, and other skills' at any time."""
    key = f"{__version__} {skill.manifest.digest.hex()}"
    if runtime := skill.source.runtime:
        return f"{key} {skill.source.root.parent.name} {runtime.launchers.parent.name}"
    times = []
    for folder, _, files in os.walk(skill.folder):
        with suppress(OSError):
            times += [os.lstat(f"{folder}/{name}").st_mtime_ns for name in (".", *files)]
    return f"{key} {max(times, default=0)}"
