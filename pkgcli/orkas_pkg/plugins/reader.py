"""Read one plugin from all the manifests in its folder. Many have one for each agent."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from orkas_host.base.errors import OrkasError
from orkas_host.base.names import name_from
from orkas_host.base.untyped_json import as_strings, dict_at
from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.plugin_servers import config_to_json
from orkas_host.packages.records import Omission, Plugin, PluginServer, PluginSetting
from orkas_host.safety.process.inherited_variables import is_reserved
from orkas_host.safety.secret_detection import takes_a_secret
from orkas_pkg.plugins import servers, standard
from orkas_pkg.plugins.folder import PluginFolder
from orkas_pkg.plugins.formats import CLAUDE, CODEX, GEMINI
from orkas_skills import manifest
from orkas_skills.errors import ManifestError
from orkas_skills.plugin import Kind, PluginFile

_INACTIVE = {
    "hooks": ("hooks", "hooks/hooks.json", "hooks.json"),
    "lspServers": ("LSP servers", ".lsp.json"),
    "apps": ("ChatGPT apps", ".app.json"),
}
_FILE_FOLDERS: dict[Kind, tuple[str, tuple[str, ...]]] = {
    "command": ("commands", (".md", ".toml")),
    "subagent": ("agents", (".md",)),
}
_NOT_A_PROMPT = re.compile(r"(?i)(.*/)?([_.].*|readme\.md|skill\.md)")


class PluginReader:
    def __init__(
        self, folder: PluginFolder, entry: Mapping[str, Any] | None, portable: Mapping[str, Any]
    ) -> None:
        """`entry` is what a marketplace says of it, and `portable` its valid manifest in the standard."""
        self._folder = folder
        self._portable = portable
        self._gemini = folder.json(GEMINI)
        # Claude's and Codex's manifests, and a marketplace's entry, have the same fields.
        self._claude = [*(folder.json(name) for name in (CLAUDE, CODEX) if folder.has(name))]
        self._claude += [] if entry is None else [dict(entry)]
        self._has_usual_folders = bool(self._claude or self._gemini)

    def read(self, default_name: str) -> Plugin:
        names = (
            name_from(str(each.get("name", ""))) for each in (self._portable, *self._claude, self._gemini)
        )
        name = next(filter(None, names), default_name)
        settings = tuple({each.key: each for each in self._settings()}.values())
        return Plugin(
            name,
            self._folder.place,
            tuple({(file.kind, file.name): file for file in reversed([*self._files(name)])}.values())[::-1],
            tuple(self._servers(settings)),
            settings,
            tuple(dict.fromkeys(omission.reason for omission in self.inactive())),
        )

    def inactive(self) -> Iterator[Omission]:
        for key, (kind, *usual) in _INACTIVE.items() if self._has_usual_folders else ():
            for value in (*filter(self._folder.has, usual), *(each.get(key) for each in self._claude)):
                yield from (Omission(name, kind) for name in self._declared(key, value))

    def _declared(self, key: str, value: Any) -> dict[str, Any]:
        """Return what a declaration names. It is an object with or without its wrapper, a path, or a list."""
        found: dict[str, Any] = {}
        for each in value if isinstance(value, list) else [value]:
            fields = self._folder.json(each) if isinstance(each, str) else dict_at(each)
            bodies = dict_at(fields, key) if key in fields else dict_at(fields, "mcp_servers") or fields
            found |= {name: body for name, body in bodies.items() if isinstance(body, dict | list)}
            if isinstance(each, str) and not self._folder.has(each):
                self._folder.report(self._folder.path(each), "named by its plugin, but not there")
            elif isinstance(each, str) and not fields and key in _INACTIVE:
                found[each] = {}
        return found

    def _files(self, plugin: str) -> Iterator[PluginFile]:
        for kind, (key, suffixes) in _FILE_FOLDERS.items() if self._has_usual_folders else ():
            for place in (key, *(place for each in self._claude for place in as_strings(each.get(key)))):
                paths = sorted(
                    self._folder.files_in(place, suffixes), key=lambda path: path.endswith(".toml")
                )
                for path in paths:
                    inside = (
                        posixpath.basename(path)
                        if self._folder.has(place)
                        else posixpath.relpath(path, self._folder.path(place) or ".")
                    )
                    if not _NOT_A_PROMPT.fullmatch(inside):
                        yield from self._loaded(kind, path, posixpath.splitext(inside)[0])
        if self._gemini and not (self._claude or self._portable):  # With those, it only leads to the skills.
            for name in filter(
                self._folder.has, as_strings(self._gemini.get("contextFileName", "GEMINI.md"))
            ):
                yield from self._loaded("context", self._folder.path(name), f"{plugin}-context")

    def _loaded(self, kind: Kind, path: str, name: str) -> Iterator[PluginFile]:
        try:
            yield PluginFile(kind, path, manifest.load(self._folder.layout.tree / path, name, kind).name)
        except ManifestError as error:
            self._folder.report(path, str(error))

    def _settings(self) -> Iterator[PluginSetting]:
        for each in self._claude:
            for key, fields in dict_at(each, "userConfig").items():
                yield from self._setting(key, f"CLAUDE_PLUGIN_OPTION_{key.upper()}", dict_at(fields))
        listed = self._gemini.get("settings")
        for fields in map(dict_at, listed if isinstance(listed, list) and not self._claude else ()):
            yield from self._setting(variable := str(fields.get("envVar", "")), variable, fields)

    def _setting(self, key: str, variable: str, fields: Mapping[str, Any]) -> Iterator[PluginSetting]:
        if not (key.isidentifier() and key.isascii()) or is_reserved(variable):
            self._folder.report(f"the setting {key}", "not a name for a setting")
            return
        description = fields.get("description") or fields.get("title") or fields.get("name") or key
        default = fields.get("default", "")
        yield PluginSetting(
            key,
            variable,
            str(description),
            default if isinstance(default, str) else json.dumps(default),
            is_sensitive=bool(fields.get("sensitive", takes_a_secret(key))),
            is_required=bool(fields.get("required")),
        )

    def _servers(self, settings: tuple[PluginSetting, ...]) -> Iterator[PluginServer]:
        entries, convert = self._server_entries(settings)
        for name, fields in entries.items():
            try:
                config = convert(fields)
            except OrkasError as error:
                self._folder.report(f"the server {name}", f"{str(error)[0].lower()}{str(error)[1:]}")
            else:
                scripts = servers.scripts_of(self._folder, config)
                yield PluginServer(name_from(name.lower()) or "server", config_to_json(config), scripts)

    def _server_entries(
        self, settings: tuple[PluginSetting, ...]
    ) -> tuple[dict[str, Any], Callable[[Any], ConnectorConfig]]:
        """Take the servers of the first format that has any, since the others repeat them."""
        folder = self._folder
        if self._portable and (entries := standard.server_entries(folder)):
            return entries, partial(standard.server_config, folder)
        usual = [".mcp.json"] if self._claude and folder.has(".mcp.json") else []
        declared = (self._declared("mcpServers", each.get("mcpServers")) for each in self._claude)
        entries = self._declared("mcpServers", usual) | next(filter(None, declared), {})
        convert = partial(servers.server_config, folder, settings=settings)
        return entries or dict_at(self._gemini, "mcpServers"), convert
