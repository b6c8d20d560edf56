"""Tell which of a skill's dependencies are met, and what a build would have to install."""

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

from orkas_host.base.folders import Folders
from orkas_host.dependencies.dependency import INTERPRETER, Dependency, canonical, parse
from orkas_host.dependencies.environments import EnvironmentOwner, read_environment, runtime_with
from orkas_skills.runtime import site_packages
from orkas_skills.skill import Skill, Tier


class SkillStatus:
    """This describes one moment, so call `refreshed` after a build."""

    def __init__(self, folders: Folders, skill: Skill[Tier]) -> None:
        self.skill = skill
        self._folders = folders
        stored = read_environment(folders, EnvironmentOwner.for_skill(skill))
        self.environment = stored if stored and stored.is_intact else None
        self.runtime = runtime_with(skill, self.environment)

    def refreshed(self) -> "SkillStatus":
        return SkillStatus(self._folders, self.skill)

    @property
    def is_pinned(self) -> bool:
        project = self.skill.source.project
        return bool(project and self.skill.place in project.pins)

    @cached_property
    def virtualenv(self) -> Path | None:
        return self.runtime.virtualenv_for(self.skill.place) if self.runtime else None

    def has(self, package: Dependency) -> bool:
        if package.kind == "node":
            built = self.runtime.node_modules if self.runtime else ()
            folders = (*built, self.skill.folder / "node_modules", *self._node_modules_in_copy())
            return any((folder / package.name).exists() for folder in folders)
        if package.name == INTERPRETER:
            return self.was_asked_for(package)
        is_there = not self._in_virtualenv.isdisjoint((package.module, f"{package.key[1]}.dist-info"))
        return is_there and self._has_version_of(package)

    def has_exactly(self, package: Dependency) -> bool:
        """An extra counts only if the environment was built with it."""
        built = self.environment.packages if self.environment else []
        if any(each.requirement == package.requirement for each in built):
            return True
        if package.extras and not any(
            (each.key, each.extras) == (package.key, package.extras) for each in built
        ):
            return False
        return self.has(package) and bool(not package.suffix or self._version_fits(package))

    def requirement_to_build(self, package: Dependency, *, upgrades: bool) -> Dependency:
        """Spell an install line's package for a build, in which extras alone keep an earlier bound."""
        if not (package.extras and (version := self.version_of(package))):
            return package
        if upgrades and package.suffix == package.extras:
            return package._replace(suffix=f"{package.extras}>={version.partition('+')[0]}")
        keeps_version = not upgrades and self._version_fits(package)
        return package._replace(suffix=package.extras) if keeps_version else package

    def has_program(self, name: str, path: str) -> bool:
        in_virtualenv = self.virtualenv and (self.virtualenv / "bin" / name).exists()
        return bool(in_virtualenv or shutil.which(name, path=path))

    def was_asked_for(self, package: Dependency) -> bool:
        """Return whether the skill's environment was built with this requirement, or has failed at it."""
        return self.environment is not None and self.environment.has_tried(package)

    def why_failed(self, package: Dependency) -> str | None:
        failed = self.environment.failed if self.environment else {}
        return next((why for typed, why in failed.items() if _key_of(typed) == package.key), None)

    def lacking(self, packages: Iterable[Dependency]) -> list[Dependency]:
        """Return the packages that are not installed, and that no build has tried yet."""
        return [package for package in packages if not (self.has(package) or self.was_asked_for(package))]

    def to_install(self, wanted: Sequence[Dependency], needs: Sequence[Dependency]) -> list[Dependency]:
        """Return `wanted` with the rest of the skill's `needs`, so that one request serves for all.

        A virtualenv is whole by itself. So a new one gets even what the package's has, which it replaces.
        """
        packages = [each for each in needs if each.is_package and each.name != INTERPRETER]
        lacking = [*wanted, *self.lacking(packages)]
        has_virtualenv = self.environment and self.environment.virtualenv
        if any(package.kind == "python" for package in lacking) and not has_virtualenv:
            lacking += [each for each in needs if each.kind == "python"] + self._same_python()
        by_key = {package.key: package for package in reversed(lacking)}
        for each in (each for each in needs if each.key in by_key and not by_key[each.key].suffix):
            by_key[each.key] = each
        return [by_key[key] for key in dict.fromkeys(package.key for package in lacking)]

    def version_of(self, package: Dependency) -> str | None:
        from importlib.metadata import distributions  # Slow to import.

        folders = [*map(str, site_packages(self.virtualenv))] if self.virtualenv else []
        return next((each.version for each in distributions(name=package.name, path=folders)), None)

    def _has_version_of(self, package: Dependency) -> bool:
        """The version may be wrong if an update has declared another, or the package's build has failed."""
        may_differ = (self.environment and self.environment.virtualenv) or (
            self.runtime and self.runtime.is_pending
        )
        is_settled = not (may_differ and package.suffix) or self.was_asked_for(package)
        return is_settled or self._version_fits(package) is not False

    def _version_fits(self, package: Dependency) -> bool | None:
        """Return None if the installed version is unknown, or the requirement cannot be read."""
        from packaging.requirements import InvalidRequirement, Requirement  # Slow to import.

        if package.kind == "python" and (version := self.version_of(package)):
            with suppress(InvalidRequirement):
                return Requirement(package.requirement).specifier.contains(version, True)
        return None

    def _node_modules_in_copy(self) -> list[Path]:
        """Return the folders that npm may have filled, beside each `package.json` of the skill."""
        copy = self.runtime.built_copy if self.runtime else None
        scripts = Path(self.skill.place, "scripts")
        return [copy / each / "node_modules" for each in (scripts, *scripts.parents)] if copy else []

    def _same_python(self) -> list[Dependency]:
        """Require the Python version of the package's own built code, which may be compiled for it."""
        project = self.runtime.built_project if self.runtime else []
        return [Dependency("python", INTERPRETER, f"=={each.parent.name[6:]}.*") for each in project]

    @cached_property
    def _in_virtualenv(self) -> frozenset[str]:
        own = site_packages(self.virtualenv) if self.virtualenv else []
        folders = [*own, *(self.runtime.built_project if self.runtime else ())]
        return frozenset().union(*(_installed_in(folder, folder.stat().st_mtime_ns) for folder in folders))


@lru_cache(maxsize=64)
def _installed_in(folder: Path, _mtime: int) -> frozenset[str]:
    """Return the modules, and each distribution as `NAME.dist-info`."""
    return frozenset(
        f"{canonical(found[1])}.dist-info"
        if (found := re.match(r"(.+?)-\d.*-info$", name))
        else name.partition(".")[0]
        for name in os.listdir(folder)
    ) - {""}


def _key_of(typed: str) -> object:
    package = parse(typed)
    return package and package.key
