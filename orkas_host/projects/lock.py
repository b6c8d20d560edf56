"""Read and write a project's `orkas-lock.json`. It carries no consent, and nothing of one machine."""

import json
import re
from dataclasses import dataclass, field, fields, is_dataclass
from itertools import count
from pathlib import Path
from typing import Any

from orkas_host.base.errors import OrkasError
from orkas_host.base.project_root import LOCK
from orkas_host.base.typed_json import parse_as
from orkas_host.base.untyped_json import dict_at
from orkas_host.dependencies.locked import NOT_LOCKED, LockedDependencies
from orkas_host.projects.files import digest_of
from orkas_host.projects.manifest import PackageEntry

FORMAT = 2
"""Version 1 is the list of a machine's packages that `orkas pkg lock` writes."""

_NPM_PACKAGE = re.compile(r'(?ms)^(( +)"node_modules/[^"]*": )(\{$.*?^\2\})')
"""Each of these gets one line, since a tool may have a thousand."""
_EXACT = {"commit": "[0-9a-f]{40}", "market_commit": "[0-9a-f]{40}", "version": r"\d[\w.+!-]*"}


@dataclass(frozen=True)
class PackagePin:
    """The first fields repeat the manifest's, to tell when that has changed. Nothing is fetched by them."""

    source: str
    ref: str | None = None
    subfolder: str = ""
    plugin: str | None = None
    skills: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    skills_only: bool = False
    commit: str | None = None
    market_commit: str | None = None
    digest: str | None = None
    """This is the digest of an archive's files."""
    version: str | None = None
    """This is the version in a registry."""
    dependencies: LockedDependencies = NOT_LOCKED
    skill_dependencies: dict[str, LockedDependencies] = field(default_factory=dict)
    """These are inferred, and are installed when their skill first needs them."""

    def __post_init__(self) -> None:
        for name, pattern in _EXACT.items():
            if (value := getattr(self, name)) is not None and not re.fullmatch(pattern, value):
                raise ValueError(f"a package's {name} is not an exact one")

    @classmethod
    def asked_by(cls, entry: PackageEntry) -> "PackagePin":
        return cls(
            entry.source,
            entry.ref,
            entry.subfolder,
            entry.plugin,
            entry.skills,
            entry.dependencies,
            entry.skills_only,
        )

    def has_source_of(self, entry: PackageEntry) -> bool:
        return (self.source, self.ref, self.plugin) == (entry.source, entry.ref, entry.plugin)

    def matches(self, entry: PackageEntry) -> bool:
        asked = (entry.subfolder, entry.skills, entry.dependencies, entry.skills_only)
        return (
            self.has_source_of(entry) and (self.subfolder, self.skills, self.added, self.skills_only) == asked
        )

    def stored_name(self, name: str, content: str) -> str:
        """Return the folder that all projects with this pin share. `content` is a local source's digest."""
        exact = {key: value for key, value in vars(self).items() if not key.endswith("dependencies")}
        return f"{name}@{digest_of(exact, self.dependencies.digest, content)[:32]}"


@dataclass(frozen=True)
class ServerPin:
    """This pins the package that a connector runs. Without a version, it is the project's own."""

    requires: str
    version: str = ""

    def __post_init__(self) -> None:
        if self.version and not re.fullmatch(_EXACT["version"], self.version):
            raise ValueError("a connector's version is not an exact one")


@dataclass(frozen=True)
class ProjectLock:
    format: int = FORMAT
    packages: dict[str, PackagePin] = field(default_factory=dict)
    skill_dependencies: dict[str, LockedDependencies] = field(default_factory=dict)
    """These are for the project's own skills, by their folders."""
    connectors: dict[str, ServerPin] = field(default_factory=dict)

    @property
    def text(self) -> str:
        """Skills that need the same share one entry of `inferred`."""
        fields, inferred = _without_defaults(self), dict[str, Any]()
        for by_skill in _skill_tables(fields):
            for place, locked in by_skill.items():
                names = (" ".join(locked.get("requires", ())) + "'" * primes for primes in count())
                by_skill[place] = next(name for name in names if inferred.setdefault(name, locked) == locked)
        document = {
            "format": FORMAT,
            **fields,
            **({"inferred": dict(sorted(inferred.items()))} if inferred else {}),
        }
        return (
            _NPM_PACKAGE.sub(
                lambda found: found[1] + json.dumps(json.loads(found[3])), json.dumps(document, indent=2)
            )
            + "\n"
        )


def parse_lock(root: Path, data: bytes) -> ProjectLock:
    """A file of version 1 gives no pins, and keeps that version, so that an install can take it over."""
    try:
        found = json.loads(data)
        if not (isinstance(found, dict) and isinstance(version := found.get("format"), int)):
            raise ValueError("it has no format")
        if version > FORMAT:
            raise ValueError("it was written by a newer orkas-host")
        if version < FORMAT:
            return ProjectLock(version)
        inferred = dict_at(found.pop("inferred", {}))
        for by_skill in _skill_tables(found):
            by_skill |= {
                place: inferred.get(name) for place, name in by_skill.items() if isinstance(name, str)
            }
        return parse_as(ProjectLock, found)
    except (ValueError, RecursionError) as error:
        cause = "it has a merge conflict" if b"<<<<<<< " in data else error
        advice = "Restore it, or delete it to pin the newest versions."
        raise OrkasError("bad_lock", f"Cannot use {root / LOCK}: {cause}. {advice}") from error


def _skill_tables(document: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        dict_at(each, "skill_dependencies") for each in (*dict_at(document, "packages").values(), document)
    ]


def _without_defaults(value: Any) -> Any:
    if is_dataclass(value):
        given = ((each, getattr(value, each.name)) for each in fields(value))
        return {each.name: _without_defaults(item) for each, item in given if item and item != each.default}
    if isinstance(value, dict):
        return {key: _without_defaults(value[key]) for key in sorted(value)}
    return value
