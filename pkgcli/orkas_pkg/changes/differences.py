"""Compare two versions of a package."""

import posixpath
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.packages.records import HostedSkill, Origin, Record
from orkas_pkg.backup import tracked_version
from orkas_skills.plugin import PluginFile


@dataclass(frozen=True)
class Difference:
    added: list[str]
    removed: list[str]
    changed: list[str]


@dataclass(frozen=True)
class Differences:
    skills: Difference
    commands: Difference
    dependencies: Difference
    servers: Difference
    origin: list[str]

    def lines(self) -> Iterator[str]:
        yield from (f"  {line}" for line in self.origin)
        for subject in ("skills", "commands", "dependencies", "servers"):
            for verb, names in vars(getattr(self, subject)).items():
                if names:
                    yield f"  {subject.capitalize()} {verb}: {', '.join(names)}"


def differences(old: Record, old_tree: Path, new: Record, new_tree: Path) -> Differences:
    changed_folders = _changed_folders(_files(old_tree), _files(new_tree))
    return Differences(
        _compare(_skills(old, frozenset()), _skills(new, changed_folders)),
        _compare(_commands(old), _commands(new)),
        _compare(_dependencies(old), _dependencies(new)),
        _compare(_servers(old), _servers(new)),
        list(_origin(old.release.origin, new.release.origin)),
    )


def _origin(old: Origin, new: Origin) -> Iterator[str]:
    newest = "the newest version" if new.is_registry else "the default branch"
    for field, empty in {"source": "", "subfolder": "the top", "ref": newest}.items():
        was, now = (getattr(origin, field) or empty for origin in (old, new))
        if was != now:
            yield f"{field.capitalize()}: {now}, no longer {was}"


def _compare(old: Mapping[str, object], new: Mapping[str, object]) -> Difference:
    changed = sorted(name for name in old.keys() & new.keys() if old[name] != new[name])
    return Difference(sorted(new.keys() - old.keys()), sorted(old.keys() - new.keys()), changed)


def _skills(record: Record, changed_folders: Set[str]) -> dict[str, object]:
    contents = record.release.contents
    found: list[HostedSkill | PluginFile] = [
        *contents.skills,
        *(file for each in contents.plugins for file in each.files),
    ]
    skills = sorted(found, key=lambda skill: skill.place in changed_folders)
    return {skill.name: skill.place in changed_folders for skill in skills if skill.name}


def _servers(record: Record) -> dict[str, object]:
    return {server.name: server.config for server in record.release.contents.servers}


def _commands(record: Record) -> dict[str, object]:
    return {program.name: program.file for program in record.release.programs}


def _dependencies(record: Record) -> dict[str, object]:
    """Map each requirement to None, and each file with a build or a lock file to its digest and steps."""
    named: dict[str, object] = {line: None for each in record.declarations for line in each.requirements}
    hashed = [declaration for declaration in record.declarations if declaration.digest or declaration.steps]
    return named | {f"the build of {each.file}": (each.digest, each.steps) for each in hashed}


def _changed_folders(old: Mapping[str, str], new: Mapping[str, str]) -> set[str]:
    """Return the files that differ, and the folders above them."""
    folders: set[str] = set()
    for path, _ in old.items() ^ new.items():
        folders.add(path)
        while path and (path := posixpath.dirname(path)) not in folders:
            folders.add(path)
    return folders


def _files(tree: Path) -> Mapping[str, str]:
    with suppress(OrkasError, OSError):
        return tracked_version(tree.parent).expected()
    return {}
