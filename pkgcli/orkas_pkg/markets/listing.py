"""Parse a marketplace's `marketplace.json`, in Claude's or Codex's format."""

import hashlib
import json
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from orkas_host.base.errors import OrkasError
from orkas_host.base.names import is_name
from orkas_host.base.untyped_json import as_strings, dict_at
from orkas_host.packages.records import Omission, Selection
from orkas_pkg import scan
from orkas_pkg.plugins.formats import declared_in
from orkas_pkg.releases import InstallSpec, named_skills
from orkas_pkg.sources.parse import parse
from orkas_pkg.sources.source import Source


@dataclass(frozen=True)
class MarketPlugin:
    name: str
    description: str
    keywords: tuple[str, ...]
    source: str | None
    """This is None for the marketplace's own repo."""
    subfolder: str
    ref: str | None
    skills: tuple[str, ...]
    """These are folders of the repo. With none, all the skills in the subfolder are meant."""
    carries: str
    """This holds the parts of the plugin that the entry itself declares, as JSON."""


@dataclass(frozen=True)
class Market:
    name: str
    source: str
    ref: str | None
    commit: str | None
    description: str
    plugins: tuple[MarketPlugin, ...]
    left_out: tuple[Omission, ...]
    renames: dict[str, str] = field(default_factory=dict)

    def plugin(self, name: str) -> MarketPlugin | None:
        by_name = {plugin.name: plugin for plugin in self.plugins}
        return by_name.get(name) or by_name.get(self.renames.get(name, ""))

    def spec_for(self, plugin: MarketPlugin) -> InstallSpec:
        def choose(candidates: Sequence[scan.SkillCandidate], _name: str) -> Selection:
            beneath = tuple(f"{folder}/" if folder else "" for folder in plugin.skills)
            usable = (each for each in candidates if each.place in plugin.skills or not each.left_out_as)
            places = (candidate.place for candidate in usable if f"{candidate.place}/".startswith(beneath))
            return Selection(False, tuple(places))

        return InstallSpec(
            parse(plugin.source or self.source),
            choose if plugin.skills else named_skills((), takes_all=True),
            plugin.ref if plugin.source else self.ref,
            plugin.subfolder,
            plugin=f"{plugin.name}@{self.name}",
            entry=hashlib.sha256(ascii((plugin.skills, plugin.carries)).encode()).hexdigest()[:16],
            carries=json.loads(plugin.carries),
        )


def read_market(data: bytes, source: Source, ref: str | None, commit: str | None) -> Market:
    """Parse a listing. An entry that cannot be used goes into `left_out`, and the others still count."""
    try:
        fields = json.loads(data)
        if not isinstance(entries := dict_at(fields).get("plugins"), list):
            raise ValueError('it has no list of "plugins"')
    except (ValueError, RecursionError) as error:
        cause = "it is not UTF-8 text" if isinstance(error, UnicodeError) else error
        raise OrkasError(
            "bad_market", f"Cannot read the marketplace.json in {source.shown}: {cause}."
        ) from error
    metadata = dict_at(fields, "metadata")
    found: dict[str, MarketPlugin] = {}
    left_out = []
    for number, entry in enumerate(map(dict_at, entries), 1):
        try:
            plugin = _plugin(entry, _text(metadata, "pluginRoot"), source)
            if found.setdefault(plugin.name, plugin) is not plugin:
                raise ValueError("an earlier entry has its name")
        except (ValueError, OrkasError) as error:
            left_out.append(Omission(_text(entry, "name") or f"entry {number}", str(error).rstrip(".")))
    renames = {old: new for old, new in dict_at(fields, "renames").items() if isinstance(new, str)}
    description = _text(fields, "description") or _text(metadata, "description")
    name, listed = _text(fields, "name"), tuple(found.values())
    return Market(name, source.shown, ref, commit, description, listed, tuple(left_out), renames)


def _plugin(entry: dict[str, Any], plugin_root: str, market: Source) -> MarketPlugin:
    if not is_name(name := _text(entry, "name")):
        raise ValueError("it has no name of letters, digits, '.', '_' and '-'")
    keywords = tuple(word for key in ("category", "keywords", "tags") for word in as_strings(entry.get(key)))
    carries = json.dumps(declared_in(entry))
    plugin = MarketPlugin(name, _text(entry, "description"), keywords, None, "", None, (), carries)
    where = dict_at(entry, "source")
    path = _text(where, "path") if where.get("source") == "local" else _text(where, "url")
    if not (where.get("source") == "local" or path.startswith("./")):
        path = _text(entry, "source")
    if isinstance(entry.get("source"), str) or path:
        plugin = replace(plugin, subfolder=_inside("" if path.startswith(".") else plugin_root, path))
    else:
        source = _source(where, market)
        ref = _text(where, "sha") or _text(where, "ref") or source.ref
        subfolder = _inside(source.subfolder, _text(where, "path"))
        plugin = replace(plugin, source=source.shown, subfolder=subfolder, ref=ref)
    listed = [
        _inside(plugin.subfolder, path.removesuffix("SKILL.md")) for path in as_strings(entry.get("skills"))
    ]
    # Plugins that share the marketplace's top folder have only the skills that they list.
    has_own_folder = plugin.source or plugin.subfolder
    usual = [_inside(plugin.subfolder, "skills")] if listed and has_own_folder else []
    return replace(plugin, skills=(*listed, *usual))


def _source(where: dict[str, Any], market: Source) -> Source:
    kind = _text(where, "source")
    if kind not in ("github", "git", "git-subdir", "url"):
        raise ValueError(f"its source is {kind or 'missing'}, not a git repo")
    address = _text(where, "repo") or _text(where, "url")
    if re.fullmatch(r"[\w-]+/[\w.-]+", address):
        address = f"https://github.com/{address}"
    # Otherwise a stranger's list could have the user's own folders copied to where agents read them.
    is_remote = re.match(r"(https?|ssh)://|[\w.-]+@[\w.-]+:", address)
    if not (is_remote or (market.kind == "local" and address.startswith(("/", "file://")))):
        raise ValueError("its source is not the URL of a remote repo")
    source = parse(address)
    if source.kind == "local" and market.kind != "local":
        raise ValueError("its source is not the URL of a remote repo")
    if source.browser_path or source.skill:
        raise ValueError("its source is a page of a repo, and not the repo's URL")
    return source


def _inside(*parts: str) -> str:
    path = posixpath.normpath(posixpath.join(*parts))
    if re.match(r"\.\.(/|$)|/|\w+:/", path):
        raise ValueError(f"its path {parts[-1]} is not inside the repo")
    return "" if path == "." else path


def _text(fields: dict[str, Any], key: str) -> str:
    return value.strip() if isinstance(value := fields.get(key), str) else ""
