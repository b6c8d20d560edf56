"""Read one plugin from all the manifests in its folder. Many have one for each agent."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from orkas_host.base.errors import OrkasError
from orkas_host.base.names import name_from
from orkas_host.base.untyped_json import as_strings, dict_at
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
_OTHER_FIELDS = {"outputStyles": "output styles", "monitors": "monitors", "excludeTools": "tool exclusions"}
_FILE_FOLDERS: dict[Kind, tuple[str, tuple[str, ...]]] = {
    "command": ("commands", (".md", ".toml")),
    "subagent": ("agents", (".md",)),
}
_MISSING = "named by its plugin, but not there"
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

    def read(self, default_name: str, *, is_alone: bool) -> Plugin:
        """Unless it `is_alone` in its package, its settings' keys start with its folder."""
        manifests = (self._portable, *self._claude, self._gemini)
        name = next(filter(None, (name_from(str(each.get("name", ""))) for each in manifests)), default_name)
        prefix = (
            ""
            if is_alone or not self._folder.place
            else re.sub(r"\W", "_", f"{self._folder.place}_", flags=re.ASCII)
        )
        settings = {each.name: replace(each, key=prefix + each.key) for each in self._settings()}
        return Plugin(
            name,
            self._folder.place,
            self._without_namesakes(self._files(name)),
            tuple(self._servers([*settings.values()])),
            tuple(settings.values()),
            tuple(dict.fromkeys(omission.reason for omission in self.inactive())),
        )

    def _without_namesakes(self, files: Iterable[PluginFile]) -> tuple[PluginFile, ...]:
        """A command that is there for both Claude Code and Gemini CLI counts once, and needs no report."""
        kept: dict[tuple[str, str], PluginFile] = {}
        for file in files:
            first = kept.setdefault((file.kind, file.name), file)
            if posixpath.splitext(first.place)[0] != posixpath.splitext(file.place)[0]:
                self._folder.report(file.place, f"it has the same name as {first.place}")
        return tuple(kept.values())

    def inactive(self) -> Iterator[Omission]:
        for key, (kind, *usual) in _INACTIVE.items() if self._has_usual_folders else ():
            for value in (*filter(self._folder.has, usual), *(each.get(key) for each in self._claude)):
                yield from (Omission(name, kind) for name in self._declared(key, value))
        for key, kind in _OTHER_FIELDS.items():
            yield from (Omission(key, kind) for each in (*self._claude, self._gemini) if each.get(key))

    def _declared(self, key: str, value: Any) -> dict[str, Any]:
        """Return what a declaration names. It is an object with or without its wrapper, a path, or a list."""
        found: dict[str, Any] = {}
        for each in value if isinstance(value, list) else [value]:
            fields = self._folder.json(each) if isinstance(each, str) else dict_at(each)
            wrapper = next((name for name in (key, "mcp_servers") if name in fields), None)
            if wrapper and isinstance(listed := fields[wrapper], list):
                found |= {
                    str(dict_at(body).get("name", number)): body for number, body in enumerate(listed, 1)
                }
            elif wrapper or not isinstance(each, str):
                found |= dict_at(fields, wrapper) if wrapper else fields
            else:
                found |= {name: body for name, body in fields.items() if isinstance(body, dict | list)}
            if isinstance(each, str) and not self._folder.has(each):
                self._folder.report(self._folder.path(each), _MISSING)
            elif isinstance(each, str) and not fields and key in _INACTIVE:
                found[each] = {}
        return found

    def _files(self, plugin: str) -> Iterator[PluginFile]:
        for kind, (key, suffixes) in _FILE_FOLDERS.items() if self._has_usual_folders else ():
            for place in (key, *self._named_places(key)):
                found = sorted(
                    self._folder.files_in(place, suffixes), key=lambda path: path.endswith(".toml")
                )
                for path in found:
                    inside = path.removeprefix(self._folder.path(place)).strip("/") or posixpath.basename(
                        path
                    )
                    if not _NOT_A_PROMPT.fullmatch(inside):
                        yield from self._loaded(kind, path, posixpath.splitext(inside)[0])
        if self._gemini and not (self._claude or self._portable):  # With those, it only leads to the skills.
            for name in filter(
                self._folder.has, as_strings(self._gemini.get("contextFileName", "GEMINI.md"))
            ):
                yield from self._loaded("context", self._folder.path(name), f"{plugin}-context")

    def _named_places(self, key: str) -> Iterator[str]:
        """Yield the paths that the manifests name: in a list, or each as the `source` of an entry."""
        for value in (each.get(key) for each in self._claude):
            entries = {name: dict_at(entry).get("source") for name, entry in dict_at(value).items()}
            for name in (name for name, source in entries.items() if not source):
                self._folder.report(f"{name} in {key}", "it has no file of its own")
            for place in (*as_strings(value), *as_strings([*entries.values()])):
                if self._folder.files_in(place, ("",)):
                    yield place
                else:
                    self._folder.report(self._folder.path(place), _MISSING)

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
        default = "" if fields.get("default") is None else fields["default"]
        yield PluginSetting(
            key,
            key,
            variable,
            str(description),
            default if isinstance(default, str) else json.dumps(default),
            is_sensitive=bool(fields.get("sensitive", takes_a_secret(key))),
            is_required=bool(fields.get("required")),
        )

    def _servers(self, settings: Sequence[PluginSetting]) -> Iterator[PluginServer]:
        """Take the servers of the first format that has any, since the others mostly repeat them."""
        folder, portable = self._folder, standard.server_entries(self._folder) if self._portable else {}
        usual = self._declared(
            "mcpServers", [".mcp.json"] if self._claude and folder.has(".mcp.json") else []
        )
        declared = [self._declared("mcpServers", each.get("mcpServers")) for each in self._claude]
        claudes = usual | next(filter(None, declared), {})
        by_format = [portable, claudes, *declared, dict_at(self._gemini, "mcpServers")]
        entries: dict[str, Any] = next(filter(None, by_format), {})
        for name in dict.fromkeys(name for each in by_format for name in each if name not in entries):
            folder.report(f"the server {name}", "it is only in the manifest for another agent")
        for name, fields in entries.items():
            try:
                config = (
                    standard.server_config(folder, fields)
                    if portable
                    else servers.server_config(folder, fields, settings)
                )
            except OrkasError as error:
                folder.report(f"the server {name}", f"{str(error)[0].lower()}{str(error)[1:]}")
            else:
                scripts = servers.scripts_of(folder, config)
                yield PluginServer(name_from(name.lower()) or "server", config_to_json(config), scripts)
