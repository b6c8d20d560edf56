"""Finding the servers' entries in a config file, whichever agent's it is."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orkas_host.base import jsonc
from orkas_host.base.errors import OrkasError
from orkas_host.base.untyped_json import table
from orkas_host.connectors.importing.config_locations import project_of

MAX_BYTES = 256 << 20
"""Claude Code's file holds its history too."""

_SECTIONS = ("mcpServers", "mcp_servers", "servers", "mcp")
_TWICE = "It is there twice, and only the last counts. Merge the two."
_MISSPELT = "It should be mcpServers, or mcp_servers in TOML."
_MARKS = frozenset({"command", "url", "httpUrl", "serverUrl"})
_FENCE = re.compile(r"\A\s*```\w*\n(.*)```\s*\Z", re.DOTALL)
_TOML_START = re.compile(r"\s*(#.*\n\s*)*(\[[\w\"]|[\w.\"-]+ *=)")


@dataclass(frozen=True)
class ServerEntry:
    file: Path
    name: str
    fields: object
    project: Path
    inputs: Mapping[str, Mapping[str, Any]]
    """VS Code's, by id."""
    is_switched_off: bool = False
    """By a list elsewhere in the file."""
    fault: str = ""


def entries_in(file: Path) -> list[ServerEntry]:
    document, repeated = _parsed(file)
    if not isinstance(document, dict):
        raise _bad("it holds no object with servers")
    if isinstance(document.get("settings"), dict) and "folders" in document:  # A VS Code workspace.
        document = document["settings"]
    if is_server(document):
        return [ServerEntry(file, str(document.get("name") or file.stem), document, project_of(file), {})]
    projects = table(document, "projects").items()
    return [
        *(ServerEntry(file, name, None, file, {}, fault=_TWICE) for name in repeated),
        *(
            ServerEntry(file, name, None, file, {}, fault=_MISSPELT)
            for name in document
            if _is_misspelt(name)
        ),
        *_entries(file, document, project_of(file)),
        *(
            entry
            for path, some in projects
            if isinstance(some, dict)
            for entry in _entries(file, some, Path(path))
        ),
    ]


def is_server(fields: object) -> bool:
    return isinstance(fields, dict) and any(isinstance(fields.get(mark), str | list) for mark in _MARKS)


def _entries(file: Path, document: Mapping[str, Any], project: Path) -> Iterator[ServerEntry]:
    mcp = table(document, "mcp")
    declared = (*_list(document, "inputs"), *_list(mcp, "inputs"))
    inputs = {str(each.get("id")): each for each in declared if isinstance(each, dict)}
    off = [*_list(document, "disabledMcpServers"), *_list(mcp, "excluded")]
    for name, fields in _named(document):
        is_left_out = isinstance(mcp.get("allowed"), list) and name not in mcp["allowed"]
        yield ServerEntry(file, name, fields, project, inputs, name in off or is_left_out)


def _named(document: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    if not any(
        section in document and not is_server(document[section]) for section in (*_SECTIONS, "mcp.servers")
    ):
        if (
            any(map(is_server, document.values()))
            and "projects" not in document
            and "statusLine" not in document
        ):
            yield from ((name, fields) for name, fields in document.items() if isinstance(fields, dict))
        return
    mcp = table(document, "mcp")
    nested = {} if is_server(mcp.get("servers")) else table(mcp, "servers")
    # Under `mcp`, Gemini CLI and VS Code keep settings, and OpenCode its servers.
    yield from (
        (name, each)
        for name, each in mcp.items()
        if isinstance(each, dict) and (is_server(each) or "type" in each)
    )
    for section in (nested, *(document.get(name, {}) for name in (*_SECTIONS[:-1], "mcp.servers"))):
        if isinstance(section, list):
            yield from ((str(each.get("name", "")), each) for each in section if isinstance(each, dict))
        elif isinstance(section, dict):
            yield from section.items()
        elif section is not None:
            raise _bad("its servers are not an object, by name")


def _is_misspelt(name: str) -> bool:
    return name not in (*_SECTIONS, "mcp.servers") and bool(re.fullmatch(r"(?i)mcp[-_ ]?servers?", name))


def _repeated(text: str) -> Iterator[str]:
    """As after pasting two pieces into one file."""
    if (start := jsonc.top(text)) is None or text[start] != "{":
        return
    outer = jsonc.members(text, start)[0]
    sections = [each for each in outer if each.key in _SECTIONS and text[each.value_start] == "{"]
    for some in (sections or outer, *(jsonc.members(text, each.value_start)[0] for each in sections)):
        keys = Counter(each.key for each in some if text[each.value_start] == "{")
        yield from (key for key, times in keys.items() if times > 1)


def _parsed(file: Path) -> tuple[object, list[str]]:
    """With the names that it has more than once."""
    with file.open("rb") as opened:
        if len(data := opened.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise _bad(f"it has over {MAX_BYTES >> 20} MiB")
    try:
        text = data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeError as error:
        raise _bad("it is not saved as UTF-8") from error
    if "\0" in text[:100]:
        raise _bad("it is not saved as UTF-8")
    text = _FENCE.sub(r"\1", text)
    if file.suffix.lower() == ".toml" or _TOML_START.match(text):
        return _toml(text), []
    if text.lstrip().startswith('"'):  # A piece that was copied without its braces.
        text = f"{{{text}\n}}"
    return _json(text), list(_repeated(text))


def _toml(text: str) -> object:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise _bad(f"it is not valid TOML: {error}") from error


def _json(text: str) -> object:
    try:
        return jsonc.parse(text)
    except ValueError as error:
        raise _bad(str(error)) from None


def _list(fields: Mapping[str, Any], name: str) -> list[Any]:
    return value if isinstance(value := fields.get(name), list) else []


def _bad(cause: str) -> OrkasError:
    return OrkasError("bad_config", f"{cause[0].upper()}{cause[1:]}.")
