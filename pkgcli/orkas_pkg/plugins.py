"""List a Claude plugin's hooks, servers and prompts, which are reported and never activated."""

import posixpath
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from orkas_host.base.untyped_json import dict_at
from orkas_host.packages.records import Omission
from orkas_pkg.ecosystems.layout import Layout

MANIFEST = ".claude-plugin/plugin.json"

_KINDS = {
    "hooks": ("hooks", "hooks/hooks.json"),
    "mcpServers": ("MCP servers", ".mcp.json"),
    "lspServers": ("LSP servers", ".lsp.json"),
}
_PROMPTS = {"agents": "subagents", "commands": "slash commands"}


def inactive_in(layout: Layout, entry: Mapping[str, Any]) -> tuple[Omission, ...]:
    """List what the plugin's files declare, and what its marketplace `entry` does."""
    manifests = [entry, _json(layout, MANIFEST)]
    found = [
        Omission(name, kind)
        for key, (kind, usual) in _KINDS.items()
        for value in (_json(layout, usual), *(manifest.get(key) for manifest in manifests))
        for name in _names(layout, key, value)
    ]
    found += [
        Omission(file.stem, kind)
        for folder, kind in _PROMPTS.items()
        for file in sorted((layout.tree / layout.root / folder).glob("*.md"))
    ]
    return tuple(dict.fromkeys(found))


def declared_in(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Return as much of a marketplace's entry as `inactive_in` needs."""
    return {key: entry[key] for key in _KINDS if key in entry}


def _names(layout: Layout, key: str, value: Any) -> Iterator[str]:
    """Yield the names in a declaration (with or without its wrapper), a path to one, or a list of those."""
    for each in value if isinstance(value, list) else [value]:
        fields = _json(layout, each) if isinstance(each, str) else dict_at(each)
        bodies = dict_at(fields, key) or fields
        names = [name for name, body in bodies.items() if isinstance(body, dict | list)]
        yield from [name for name in names if name != key] or ([each] if isinstance(each, str) else [])


def _json(layout: Layout, relative: str) -> dict[str, Any]:
    path = posixpath.normpath(posixpath.join(layout.root, relative))
    if path not in layout.files:
        return {}
    with suppress(OSError, ValueError, RecursionError):
        return layout.json(path)
    return {f"those in {relative}, which cannot be read": {}}
