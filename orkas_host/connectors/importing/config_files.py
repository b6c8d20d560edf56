"""Find the servers' entries in any agent's config file."""

import json
import os
import re
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orkas_host.base import jsonc
from orkas_host.base.errors import OrkasError
from orkas_host.base.untyped_json import dict_at
from orkas_host.connectors.importing.discovery import is_project_config, project_of
from orkas_host.connectors.importing.registry_file import RegistryFile

MAX_BYTES = 256 << 20
"""The limit is high because Claude Code's file holds its history too."""

_SECTIONS = ("mcpServers", "mcp_servers", "context_servers", "servers", "mcp")
_TWICE = "It is there twice, and only the last counts. Merge the two."
_MISSPELT = "It should be mcpServers, or mcp_servers in TOML."
_SERVER_KEYS = frozenset({"command", "url", "httpUrl", "serverUrl"})
_FENCE = re.compile(r"\A\s*```\w*\n(.*)```\s*\Z", re.DOTALL)
_TOML_START = re.compile(r"\s*(#.*\n\s*)*(\[[\w\"]|[\w.\"-]+ *=)")


@dataclass(frozen=True)
class ServerEntry:
    file: Path
    name: str
    fields: object
    project: Path
    inputs: Mapping[str, Mapping[str, Any]]
    """These are VS Code's input variables, by id."""
    is_switched_off: bool = False
    """This is set if a list elsewhere in the file disables the server."""
    fault: str = ""
    is_alternative: bool = False
    """This is another way to run the file's server, which is imported only by its name."""
    path: tuple[str, ...] = ()
    """These keys lead to the entry. There are none if it is no member of an object."""
    is_for_project: bool = False


def entries_in(file: Path) -> list[ServerEntry]:
    document, repeated = parse_config(file)
    top: tuple[str, ...] = ()
    if not isinstance(document, dict):
        raise _bad_config("it holds no object with servers")
    if isinstance(document.get("settings"), dict) and "folders" in document:  # A VS Code workspace.
        document, top = document["settings"], ("settings",)
    if (registry := RegistryFile(document)).is_valid:
        return _registry_entries(file, registry)
    if is_server(document):
        return [ServerEntry(file, str(document.get("name") or file.stem), document, project_of(file), {})]
    faults = [(name, _TWICE) for name in repeated]
    faults += [(name, _MISSPELT) for name in document if _is_misspelt(name)]
    entries = [ServerEntry(file, name, None, file, {}, fault=fault) for name, fault in faults]
    entries += _entries(file, document, project_of(file), top, is_project_config(file, os.environ))
    for path, project_config in dict_at(document, "projects").items():
        if isinstance(project_config, dict):
            entries += _entries(file, project_config, Path(path), ("projects", path), True)
    return entries


def _registry_entries(file: Path, registry: RegistryFile) -> list[ServerEntry]:
    ways = sorted(registry.ways(), key=lambda way: isinstance(way[1], str))
    if not ways:
        raise _bad_config("it lists no package and no remote")
    entries = []
    for number, (kind, way) in enumerate(ways):
        earlier = [other for other, _ in ways[1:number]].count(kind)
        name = f"{registry.name}-{kind}{earlier + 1 if earlier else ''}" if number else registry.name
        fault = way if isinstance(way, str) else ""
        entries.append(ServerEntry(file, name, way, file.parent, registry.inputs, False, fault, bool(number)))
    return entries


def is_server(fields: object) -> bool:
    return isinstance(fields, dict) and any(isinstance(fields.get(key), str | list) for key in _SERVER_KEYS)


def _entries(
    file: Path, document: Mapping[str, Any], project: Path, top: tuple[str, ...], is_for_project: bool
) -> Iterator[ServerEntry]:
    mcp = dict_at(document, "mcp")
    declared = (*_list(document, "inputs"), *_list(mcp, "inputs"))
    inputs = {str(each.get("id")): each for each in declared if isinstance(each, dict)}
    disabled = [*_list(document, "disabledMcpServers"), *_list(mcp, "excluded")]
    for section, name, fields in _servers_by_name(document):
        is_off = name in disabled or (isinstance(mcp.get("allowed"), list) and name not in mcp["allowed"])
        path = () if section is None else (*top, *section, name)
        yield ServerEntry(
            file, name, fields, project, inputs, is_off, path=path, is_for_project=is_for_project
        )


def _servers_by_name(document: Mapping[str, Any]) -> Iterator[tuple[tuple[str, ...] | None, str, object]]:
    """Yield each server with the keys of its section, which are None for a list."""
    if not any(key in document and not is_server(document[key]) for key in (*_SECTIONS, "mcp.servers")):
        is_settings = document.keys() & {"projects", "statusLine", "theme"}
        if any(map(is_server, document.values())) and not is_settings:
            yield from (((), name, fields) for name, fields in document.items() if isinstance(fields, dict))
        return
    mcp = dict_at(document, "mcp")
    # Under `mcp`, Gemini CLI and VS Code keep settings, and OpenCode its servers.
    for name, fields in mcp.items():
        if isinstance(fields, dict) and (is_server(fields) or "type" in fields):
            yield ("mcp",), name, fields
    sections: dict[tuple[str, ...], object] = {
        ("mcp", "servers"): {} if is_server(mcp.get("servers")) else dict_at(mcp, "servers"),
        **{(key,): document.get(key) for key in (*_SECTIONS[:-1], "mcp.servers")},
    }
    for keys, section in sections.items():
        if isinstance(section, list):
            yield from ((None, str(each.get("name", "")), each) for each in section if isinstance(each, dict))
        elif isinstance(section, dict):
            yield from ((keys, name, fields) for name, fields in section.items())
        elif section is not None:
            raise _bad_config("its servers are not an object that maps names to servers")


def _is_misspelt(name: str) -> bool:
    return name not in (*_SECTIONS, "mcp.servers") and bool(re.fullmatch(r"(?i)mcp[-_ ]?servers?", name))


def _repeated_keys(text: str) -> Iterator[str]:
    """Yield the keys that are there twice, as after pasting two pieces into one file."""
    if (start := jsonc.top(text)) is None or text[start] != "{":
        return
    outer = jsonc.members(text, start)[0]
    sections = [member for member in outer if member.key in _SECTIONS and text[member.value_start] == "{"]
    for members in (sections or outer, *(jsonc.members(text, member.value_start)[0] for member in sections)):
        keys = Counter(member.key for member in members if text[member.value_start] == "{")
        yield from (key for key, times in keys.items() if times > 1)


def parse_config(file: Path) -> tuple[object, list[str]]:
    """Return the file's content, and the keys that it has more than once."""
    with file.open("rb") as opened:
        if len(data := opened.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise _bad_config(f"it has over {MAX_BYTES >> 20} MiB")
    try:
        text = data.decode(json.detect_encoding(data)).replace("\r\n", "\n")
    except UnicodeError as error:
        raise _bad_config("it is not saved as UTF-8 or UTF-16") from error
    text = _FENCE.sub(r"\1", text)
    if file.suffix.lower() == ".toml" or _TOML_START.match(text):
        return _toml(text), []
    if text.lstrip().startswith('"'):  # It was copied without its braces.
        text = f"{{{text}\n}}"
    return _json(text), list(_repeated_keys(text))


def _toml(text: str) -> object:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise _bad_config(f"it is not valid TOML: {error}") from error


def _json(text: str) -> object:
    try:
        return jsonc.parse(text)
    except ValueError as error:
        raise _bad_config(str(error)) from None


def _list(fields: Mapping[str, Any], name: str) -> list[Any]:
    return value if isinstance(value := fields.get(name), list) else []


def _bad_config(cause: str) -> OrkasError:
    return OrkasError("bad_config", f"{cause[0].upper()}{cause[1:]}.")
