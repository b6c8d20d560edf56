"""Parse `orkas.toml`, which names what a project brings."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from orkas_host.base.errors import OrkasError
from orkas_host.base.names import is_name
from orkas_host.base.project_root import MANIFEST
from orkas_host.base.settings import parse_versioned_toml
from orkas_host.base.typed_json import parse_as
from orkas_host.safety.network.hosts import parse_host_pattern
from orkas_host.safety.process.inherited_variables import is_reserved
from orkas_skills.names import normalise
from orkas_skills.skill import PROJECT

FORMAT = 1
MAX_BYTES, MAX_ENTRIES = 1 << 20, 500

_LISTS = ("dependencies", "except_tools", "hosts", "only_tools", "plain", "secrets", "skills")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")


@dataclass(frozen=True, kw_only=True)
class RequestedRights:
    """A part of a project asks for these."""

    secrets: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    plain: tuple[str, ...] = ()
    """The code gets the values of these secrets, and no stand-ins."""


@dataclass(frozen=True)
class PackageEntry(RequestedRights):
    source: str
    ref: str | None = None
    subfolder: str = ""
    skills: tuple[str, ...] = ()
    plugin: str | None = None
    """With this, the source is a marketplace."""
    dependencies: tuple[str, ...] = ()
    settings: dict[str, str] = field(default_factory=dict)
    skills_only: bool = False
    """If true, the repo's commands and servers are left out, and nothing is built before a skill needs it."""

    @property
    def is_local(self) -> bool:
        return self.source.startswith("./")


@dataclass(frozen=True)
class ConnectorEntry(RequestedRights):
    command: tuple[str, ...] = ()
    catalogue: str = ""
    """With this, the command has only the words that follow the catalogue's."""
    env: dict[str, str] = field(default_factory=dict)
    cwd: str = ""
    url: str = ""
    transport: Literal["", "stdio", "http", "sse"] = ""
    headers: dict[str, str] = field(default_factory=dict)
    oauth: dict[str, Any] = field(default_factory=dict)
    only_tools: tuple[str, ...] | None = None
    except_tools: tuple[str, ...] = ()
    shared: bool | None = None
    allow_http: bool = False


@dataclass(frozen=True)
class ProjectManifest:
    packages: dict[str, PackageEntry] = field(default_factory=dict)
    connectors: dict[str, ConnectorEntry] = field(default_factory=dict)
    skills: RequestedRights = RequestedRights()
    """These are for the skills in the project's own folders."""
    rules: tuple[Any, ...] = ()


def parse_manifest(root: Path, data: bytes) -> ProjectManifest:
    try:
        if len(data) > MAX_BYTES:
            raise ValueError(f"it has over {MAX_BYTES >> 20} MiB")
        table = parse_versioned_toml(data, FORMAT)
        for section in ("packages", "connectors"):
            if isinstance(entries := table.get(section), dict):
                table[section] = dict(_entries(section, entries))
        if isinstance(table.get("skills"), dict):
            table["skills"] = _normalised("skills", table["skills"])
        manifest = parse_as(ProjectManifest, table)
        return replace(
            manifest, packages={name: checked_entry(each) for name, each in manifest.packages.items()}
        )
    except (ValueError, RecursionError) as error:
        cause = "it is not saved as UTF-8 or UTF-16" if isinstance(error, UnicodeError) else error
        raise bad_manifest(root, str(cause)) from error


def bad_manifest(root: Path, cause: str) -> OrkasError:
    return OrkasError("bad_project", f"Cannot use {root / MANIFEST}: {cause.rstrip('.')}.")


def _entries(section: str, entries: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    if len(entries) > MAX_ENTRIES:
        raise ValueError(f"it has over {MAX_ENTRIES} {section}")
    seen = {PROJECT}
    for name, entry in entries.items():
        if not is_name(name):
            raise ValueError(
                f"{name!r} cannot name one of its {section}; use letters, digits, '.', '_' and '-'"
            )
        if normalise(name) in seen:
            raise ValueError(f"the name of {section}.{name} is taken")
        seen.add(normalise(name))
        if isinstance(entry, str):
            is_url = re.match("https?://", entry)
            entry = {"source" if section == "packages" else "url" if is_url else "command": entry}
        yield name, _normalised(f"{section}.{name}", entry) if isinstance(entry, dict) else entry


def _normalised(where: str, entry: dict[str, Any]) -> dict[str, Any]:
    """Accept one text for a list, a number for a text, and the `args` of an agent's config."""
    fields = {
        name: [value] if name in _LISTS and isinstance(value, str) else value for name, value in entry.items()
    }
    for name in ("env", "headers", "settings"):
        if isinstance(values := fields.get(name), dict):
            fields[name] = {key: _as_text(value) for key, value in values.items()}
    try:
        if where.startswith("connectors."):
            words = (fields.pop(name, []) for name in ("command", "args"))
            lists = (shlex.split(each) if isinstance(each, str) else each for each in words)
            fields["command"] = [_as_text(word) for each in lists for word in each]
        if isinstance(hosts := fields.get("hosts"), list):
            fields["hosts"] = [parse_host_pattern(each) if isinstance(each, str) else each for each in hosts]
    except (OrkasError, TypeError, ValueError) as error:
        raise ValueError(f"{where} has a bad command or host: {error}") from error
    secrets = fields.get("secrets", [])
    if not (isinstance(secrets, list) and all(_VARIABLE.fullmatch(str(each)) for each in secrets)):
        raise ValueError(f'{where}.secrets should list names alone, as in ["API_KEY"], and never a value')
    for name in filter(is_reserved, map(str, secrets)):
        raise ValueError(f"{where}.secrets has {name}, which decides how programs run")
    if "\\x00" in ascii(fields):
        raise ValueError(f"{where} has a NUL character")
    return fields


def _as_text(value: object) -> object:
    return str(value).lower() if isinstance(value, int | float) else value


def checked_entry(entry: PackageEntry) -> PackageEntry:
    source = entry.source.strip()
    if source.startswith((".", "/", "~", "file:")):
        source = os.path.normpath(source.replace("\\", "/"))
        if source in (".", "..") or source.startswith(("../", "/", "~", "file:")):
            raise ValueError(f"{entry.source} is neither a repo's address nor a folder within the project")
        source = f"./{source}"
    return replace(entry, source=source)
