"""Find the plugins in a package, and add what they bring to its contents."""

import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from orkas_host.base.errors import describe_error
from orkas_host.base.names import name_from
from orkas_host.base.untyped_json import dict_at
from orkas_host.packages.records import Contents, Omission, Plugin, PluginServer
from orkas_pkg.ecosystems.layout import Findings, Layout
from orkas_pkg.plugins import formats, standard
from orkas_pkg.plugins.folder import PluginFolder
from orkas_pkg.plugins.reader import PluginReader
from orkas_pkg.scan import SkillCandidate, why_not_for_use
from orkas_pkg.sources.limits import too_large

MAX_SERVERS = 1000


class PackagePlugins:
    def __init__(self, layout: Layout, entry: Mapping[str, Any] | None) -> None:
        """With a marketplace's `entry`, the package is that one plugin. Otherwise it may hold many."""
        self._findings = Findings()
        self._readers: dict[str, PluginReader] = {}
        self._standard_only: dict[str, PluginFolder] = {}
        self._rejected: dict[str, str] = {}
        entries = _plugin_places(layout) if entry is None else {layout.root: entry}
        for place in sorted(entries):
            self._add(PluginFolder(layout, place, self._findings), entries[place])

    def _add(self, folder: PluginFolder, entry: Mapping[str, Any] | None) -> None:
        has_others = any(map(folder.has, (formats.CLAUDE, formats.CODEX, formats.GEMINI)))
        portable: dict[str, Any] = {}
        if standard.is_standard(folder):
            try:
                portable = standard.read_manifest(folder)
            except (OSError, ValueError, RecursionError) as error:
                reason = f"its {standard.MANIFEST} is not valid: {describe_error(error)}".rstrip(".")
                folder.report(folder.path(standard.MANIFEST), reason)
                if not has_others:
                    self._rejected[folder.place] = reason
                    return
        if portable and not has_others:
            self._standard_only[folder.place] = folder
        if portable or has_others or entry is not None:
            self._readers[folder.place] = PluginReader(folder, entry, portable)

    def checked(self, candidate: SkillCandidate) -> SkillCandidate:
        """Leave out the skills that the standard does not count as its plugin's."""
        around = (
            each
            for each in (*self._readers, *self._rejected)
            if f"{candidate.place}/".startswith(f"{each}/".lstrip("/"))
        )
        place = max(around, key=len, default=None)
        reason = self._rejected.get(place) if place is not None else None
        if place is not None and (folder := self._standard_only.get(place)):
            relative = posixpath.relpath(f"/{candidate.place}/{candidate.file.name}", f"/{place}")
            if not (
                relative.split("/")[::2] == ["skills", "SKILL.md"] and standard.contains(folder, relative)
            ):
                reason = "not in its plugin's skills folder"
        return replace(candidate, left_out_as=candidate.left_out_as or reason)

    def added_to(self, contents: Contents, package: str, *, is_whole: bool) -> Contents:
        """Unless the package `is_whole`, the user has picked skills, and gets none of the other parts."""
        plugins = [
            *_with_distinct_names(
                [each.read(package, is_alone=len(self._readers) == 1) for each in self._readers.values()]
            )
        ]
        left_out = (
            [] if is_whole else [Omission(part, "not picked") for each in plugins for part in _parts_of(each)]
        )
        if not is_whole:
            plugins = [replace(plugin, files=(), servers=()) for plugin in plugins]
        inactive = tuple(
            dict.fromkeys(omission for each in self._readers.values() for omission in each.inactive())
        )
        left_out += dict.fromkeys(self._findings.unusable)
        return replace(
            contents, plugins=tuple(plugins), inactive=inactive, left_out=(*contents.left_out, *left_out)
        )


def _plugin_places(layout: Layout) -> dict[str, Mapping[str, Any] | None]:
    """Return each plugin's folder, with its entry if the repo's own marketplace has one."""
    ends = tuple(f"/{name}" for name in formats.MANIFESTS)
    manifests = (path for path in (f"/{path}" for path in layout.files) if path.endswith(ends))
    places: dict[str, Mapping[str, Any] | None] = {
        path.removesuffix(next(filter(path.endswith, ends))).lstrip("/"): None for path in manifests
    }
    top = PluginFolder(layout, "")
    listed = top.json(formats.MARKETPLACES[0]).get("plugins")
    for entry in map(dict_at, listed if isinstance(listed, list) else ()):
        if isinstance(source := entry.get("source"), str) and os.path.isdir(layout.tree / top.path(source)):
            places[top.path(source)] = {"name": entry.get("name", ""), **formats.declared_in(entry)}
    inside = (place for place in places if f"{place}/".startswith(f"{layout.root}/".lstrip("/")))
    usable = (place for place in inside if not place.startswith(("/", "..")))
    return {place: places[place] for place in usable if not why_not_for_use(place, layout.root)}


def _with_distinct_names(plugins: Sequence[Plugin]) -> Iterator[Plugin]:
    """Number namesakes. Plugins that have the very same server share it, unless it runs from their files."""
    names: set[str] = set()
    taken: dict[str, PluginServer] = {}
    for plugin in plugins:
        names.add(name := next(each for each in _numbered(name_from(plugin.name)) if each not in names))
        servers = []
        for server in plugin.servers:
            may_share = "PLUGIN_" not in server.config
            renamed = (replace(server, name=each) for each in _numbered(server.name))
            servers.append(
                free := next(
                    each
                    for each in renamed
                    if each.name not in taken or (may_share and taken[each.name] == each)
                )
            )
            taken[free.name] = free
            if len(taken) > MAX_SERVERS:
                raise too_large(f"{MAX_SERVERS:,} MCP servers")
        yield replace(plugin, name=name, servers=tuple(servers))


def _numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}-{number}" for number in count(2))


def _parts_of(plugin: Plugin) -> list[str]:
    return [*(file.place for file in plugin.files), *(f"the server {each.name}" for each in plugin.servers)]
