"""Validate a plugin against the Agent Plugins standard, version 1.0.0, and read its servers."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any, Literal
from urllib.parse import urlsplit

from orkas_host.base.errors import OrkasError
from orkas_host.base.paths import is_within
from orkas_host.base.typed_json import parse_as
from orkas_host.connectors.config import ConnectorConfig, validate_config
from orkas_host.connectors.placeholders import escape_placeholders
from orkas_host.connectors.plugin_servers import DATA, ROOT
from orkas_pkg.plugins.folder import PluginFolder
from orkas_pkg.plugins.formats import STANDARD

MANIFEST, SERVERS = STANDARD, "mcp.json"

_SCHEMAS = "https://agent-plugins.org/schemas/"
_VERSION = "1.0.0"
_NAME = re.compile(r"(?!.*(--|\.\.))[a-z0-9]([a-z0-9.-]{0,62}[a-z0-9])?")


@dataclass(frozen=True)
class _Author:
    name: str = ""
    email: str = ""
    url: str = ""


@dataclass(frozen=True)
class _Manifest:
    name: str
    version: str = ""
    description: str = ""
    author: _Author = _Author()
    homepage: str = ""
    repository: str = ""
    license: str = ""
    keywords: tuple[str, ...] = ()
    extensions: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class _LocalServer:
    type: Literal["stdio"]
    command: str
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    cwd: str = ROOT


@dataclass(frozen=True)
class _RemoteServer:
    type: Literal["streamable-http", "sse"]
    url: str
    headers: dict[str, str] = field(default_factory=dict)


def is_standard(folder: PluginFolder) -> bool:
    """Other programs have a `plugin.json` too, so one of the two files must name the standard."""
    files = (folder.path(name) for name in (MANIFEST, SERVERS) if folder.has(name))
    with suppress(OSError, ValueError):
        return folder.has(MANIFEST) and any(
            b"agent-plugins.org" in folder.layout.read(file) for file in files
        )
    return False


def read_manifest(folder: PluginFolder) -> dict[str, Any]:
    """Return the name and the description. A `ValueError` rejects the whole plugin."""
    if not contains(folder, MANIFEST):
        raise ValueError("it lies outside the plugin")
    given = folder.layout.json(path := folder.path(MANIFEST))
    _check_schema(given, "plugin")
    ignored = given.keys() - {"$schema", *(each.name for each in fields(_Manifest))}
    ignored |= set() if isinstance(given.get("extensions", {}), dict) else {"extensions"}
    for name in sorted(ignored):
        folder.report(f"{name} in {path}", "a field that the standard does not allow")
    manifest = parse_as(_Manifest, {key: given[key] for key in given.keys() - {"$schema", *ignored}})
    if not _NAME.fullmatch(manifest.name):
        raise ValueError("its name must be up to 64 lower-case letters, digits, and single '-' or '.'")
    return {"name": manifest.name, "description": manifest.description}


def server_entries(folder: PluginFolder) -> dict[str, Any]:
    def read() -> dict[str, Any]:
        if not contains(folder, SERVERS):
            raise ValueError("it lies outside the plugin")
        _check_schema(given := folder.layout.json(folder.path(SERVERS)), "mcp")
        if given.keys() != {"$schema", "mcpServers"} or not isinstance(given["mcpServers"], dict):
            raise ValueError("it must have $schema, an object mcpServers, and nothing else")
        return given["mcpServers"]

    is_there = os.path.lexists(folder.layout.tree / folder.path(SERVERS))
    return (is_there and folder.findings.attempt(folder.path(SERVERS), read)) or {}


def server_config(folder: PluginFolder, given: Any) -> ConnectorConfig:
    try:
        if isinstance(given, dict) and given.get("type") == "stdio":
            return validate_config(_local_config(folder, parse_as(_LocalServer, given)))
        return validate_config(_remote_config(parse_as(_RemoteServer, given)))
    except ValueError as error:
        raise OrkasError("bad_connector", str(error)) from error


def contains(folder: PluginFolder, relative: str) -> bool:
    root = os.path.realpath(folder.layout.tree / folder.place)
    return is_within(os.path.realpath(os.path.join(root, relative)), root)


def _check_schema(given: dict[str, Any], kind: str) -> None:
    if (schema := given.get("$schema")) != (known := f"{_SCHEMAS}{_VERSION}/{kind}.schema.json"):
        raise ValueError(f"its $schema is {schema or 'missing'}, and orkas-host knows only {known}")


def _local_config(folder: PluginFolder, server: _LocalServer) -> ConnectorConfig:
    for problem in _local_problems(folder, server):
        raise ValueError(problem)
    program = re.sub(r"^\./", f"{ROOT}/", escape_placeholders(server.command))
    env = {name: _with_folders_only(value) for name, value in server.env.items()}
    cwd = _with_folders_only(re.sub(r"^\./", f"{ROOT}/", server.cwd))
    return ConnectorConfig("stdio", (program, *map(_with_folders_only, server.args)), env, cwd)


def _local_problems(folder: PluginFolder, server: _LocalServer) -> Iterator[str]:
    is_bundled = server.command.startswith("./") and contains(folder, server.command)
    if not (is_bundled or re.fullmatch(r"[^/\s]+", server.command)):
        yield "its command must be a program's name, or a path inside the plugin that starts with ./"
    if {"PLUGIN_ROOT", "PLUGIN_DATA"} & server.env.keys():
        yield "its env must not set PLUGIN_ROOT or PLUGIN_DATA"
    start, _, rest = server.cwd.partition("/")
    is_inside = (
        os.path.normpath(f"x/{rest}").split("/")[0] == "x" if start == DATA else contains(folder, f"./{rest}")
    )
    if start not in (".", ROOT, DATA) or server.cwd == "." or not is_inside:
        yield f"its cwd must lie inside the plugin or its data, and start with ./, {ROOT} or {DATA}"


def _remote_config(server: _RemoteServer) -> ConnectorConfig:
    if "#" in server.url or "@" in urlsplit(server.url).netloc:
        raise ValueError("its url must have no login and no fragment")
    if len({name.lower() for name in server.headers}) < len(server.headers):
        raise ValueError("it has a header twice")
    headers = {name: escape_placeholders(value) for name, value in server.headers.items()}
    transport: Literal["sse", "http"] = "sse" if server.type == "sse" else "http"
    return ConnectorConfig(transport, url=escape_placeholders(server.url), headers=headers)


def _with_folders_only(text: str) -> str:
    """Keep the two placeholders that the standard has, and make any other plain text."""
    return escape_placeholders(text).replace(f"${ROOT}", ROOT).replace(f"${DATA}", DATA)
