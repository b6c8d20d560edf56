"""Turn other tools' project files into a manifest. Those files are only read."""

import json
import os
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from orkas_host.base import jsonc
from orkas_host.base.agent_paths import AGENT_PATHS, expand
from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.names import name_from
from orkas_host.base.project_root import LOCK, SKILL_FOLDERS
from orkas_host.base.untyped_json import dict_at
from orkas_host.connectors.importing.config_files import ServerEntry, entries_in
from orkas_host.connectors.importing.entries import config_of, is_enabled
from orkas_host.connectors.importing.found_servers import runs_the_bridge
from orkas_host.projects.files import read_file
from orkas_host.projects.lock import PackagePin, ProjectLock
from orkas_host.projects.manifest import PackageEntry, Rights, checked_entry
from orkas_host.safety.guard.repos import find_checkout, git_folders
from orkas_pkg import lockfile
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.markets.store import Markets
from orkas_pkg.projects.draft import Draft
from orkas_pkg.projects.editing import with_connector, with_package
from orkas_pkg.projects.fetching import source_of
from orkas_pkg.projects.servers import checked_config, entry_for
from orkas_skills.errors import ManifestError
from orkas_skills.safe_yaml import load_texts

Step = tuple[str, Callable[[Draft], Draft]]
"""A step adds one entry, and has the name that its own file gives to that."""

_OFFICIAL_MARKETS = {
    "claude-plugins-official": "anthropics/claude-plugins-official",
    "claude-code-plugins": "anthropics/claude-code",
}


def take_over(context: ChangeContext, draft: Draft) -> Draft:
    """A project that has a manifest has been set up, so only an earlier lock file is still taken over."""
    readers: dict[str, Callable[[Draft, str], Iterator[Step]]] = (
        {LOCK: _machine_lock} if draft.lock.format == 1 else {}
    )
    if draft.data is None:
        readers |= {
            "skills-lock.json": _skills_lock,
            "apm.yml": _apm,
            ".claude/settings.json": partial(_plugins, context),
        }
        readers |= {file: _servers for paths in AGENT_PATHS.values() for file in paths.project_configs}
    draft = replace(draft, lock=ProjectLock()) if draft.lock.format == 1 else draft
    for file, read in readers.items():
        try:
            steps = [*read(draft, file)] if read_file(draft.root, file) else []
        except (OrkasError, ManifestError, OSError, ValueError) as error:
            if file == LOCK:
                raise
            steps, draft = [], draft.with_note(f"Cannot read {file}: {describe_error(error)}")
        draft = _with_steps(draft, file, steps)
    return draft


def _with_steps(draft: Draft, file: str, steps: list[Step]) -> Draft:
    before = draft.data
    for name, step in steps:
        try:
            draft = step(draft)
        except (OrkasError, OSError, ValueError) as error:
            if file == LOCK:  # The new lock file takes its place.
                advice = f"Move {LOCK} away, or remove that package from it."
                raise OrkasError(
                    "bad_lock", f"Cannot take over {name}. {describe_error(error)} {advice}"
                ) from error
            draft = draft.with_note(f"Left out {name}, of {file}: {describe_error(error)}")
    return replace(draft, taken_from=(*draft.taken_from, file)) if draft.data != before else draft


def _add(entry: PackageEntry, draft: Draft, name: str | None = None, **pinned: Any) -> Draft:
    entry = checked_entry(entry)
    draft, name = with_package(draft, entry, name)
    pin = (
        {name: replace(PackagePin.asked_by(draft.manifest.packages[name]), **pinned)}
        if any(pinned.values())
        else {}
    )
    return replace(
        draft, optional=draft.optional | {name}, lock=replace(draft.lock, packages=draft.lock.packages | pin)
    )


def _refuse(reason: str, _draft: Draft) -> Draft:
    raise ValueError(reason)


def _text(draft: Draft, file: str) -> str:
    data = read_file(draft.root, file) or b""
    return data.decode(json.detect_encoding(data))


def _machine_lock(draft: Draft, file: str) -> Iterator[Step]:
    lock = lockfile.read_lock(draft.root / file)
    markets = {market.name: market for market in lock.markets}

    def add(pin: lockfile.Pin, draft: Draft) -> Draft:
        source = pin.source.removeprefix("file://")
        source = f"./{posixpath.relpath(source, draft.root)}" if source.startswith("/") else source
        skills = () if pin.all_skills else pin.skills
        entry = PackageEntry(source, pin.ref, pin.subfolder, skills, dependencies=pin.added)
        plugin, _, market = (pin.plugin or "").partition("@")
        if market in markets and not markets[market].source.startswith(("/", "file:")):
            entry = PackageEntry(
                markets[market].source, markets[market].ref, plugin=plugin, dependencies=pin.added
            )
        commit = pin.commit if pin.commit and len(pin.commit) == 40 else None
        pinned = {} if entry.is_local else {"commit": commit, "version": pin.version, "digest": pin.digest}
        return replace(_add(entry, draft, pin.name, **pinned), optional=draft.optional)

    yield from (
        (pin.name, partial(add, pin)) for pin in lock.packages if pin.name not in draft.manifest.packages
    )


def _skills_lock(draft: Draft, file: str) -> Iterator[Step]:
    """Read npm `skills`' file, which has an entry for each skill."""
    by_source: dict[tuple[str, str | None], list[str]] = {}
    committed = _committed_skills(draft)
    for name, value in dict_at(jsonc.parse(_text(draft, file)), "skills").items():
        fields = dict_at(value)
        kind, source = (
            fields.get("sourceType", "github"),
            str(fields.get("sourceUrl") or fields.get("source")),
        )
        if name in committed:
            continue
        if kind not in ("git", "github", "gitlab", "local"):
            yield name, partial(_refuse, f"Its source is of the type {kind}, and not a repo.")
        elif kind != "local" or not re.match(
            r"(\./)?\.\w+/skills", source
        ):  # That is one of its own already.
            source = f"./{source}" if kind == "local" and not source.startswith((".", "/")) else source
            by_source.setdefault((source, str(fields["ref"]) if fields.get("ref") else None), []).append(name)
    for (source, ref), names in by_source.items():
        yield (
            ", ".join(names),
            partial(_add, PackageEntry(source, ref, skills=tuple(names), skills_only=True)),
        )


def _committed_skills(draft: Draft) -> set[str]:
    """Many repos commit what they have installed. Those skills come with a clone already."""
    from dulwich.index import Index

    if (checkout := find_checkout(str(draft.root))) is None:
        return set()
    folders = {os.path.relpath(draft.root / folder, checkout) for folder in SKILL_FOLDERS.values()}
    with suppress(Exception):  # The parser raises many kinds of errors.
        files = (
            os.fsdecode(path)
            for path in Index(f"{git_folders(checkout)[0]}/index")
            if path.endswith(b"/SKILL.md")
        )
        return {
            name
            for folder, name in (os.path.split(os.path.dirname(file)) for file in files)
            if folder in folders
        }
    return set()


def _apm(draft: Draft, file: str) -> Iterator[Step]:
    if not isinstance(document := load_texts(_text(draft, file)), dict):
        raise ValueError("it is not valid YAML.")
    locked = dict_at(load_texts(_text(draft, "apm.lock.yaml").partition("\ndeployments:")[0])).get(
        "dependencies"
    )
    commits = {
        (str(each.get("repo_url")).lower(), each.get("virtual_path", "")): each.get("resolved_commit")
        for each in map(dict_at, locked if isinstance(locked, list) else ())
    }
    for section in (dict_at(document, name) for name in ("dependencies", "devDependencies")):
        for item in _items(section, "apm"):
            yield (
                str(item if isinstance(item, str) else dict_at(item).get("git")),
                partial(_add_apm, item, commits),
            )
        for item in _items(section, "mcp"):
            fields = dict_at(item)
            entry = ServerEntry(draft.root / file, str(fields.get("name", item)), fields, draft.root, {})
            reason = "It is only a name in an MCP registry. Add it with its command or url."
            is_whole = fields.keys() & {"command", "url"}
            yield entry.name, partial(_add_server, entry) if is_whole else partial(_refuse, reason)


def _items(section: dict[str, Any], key: str) -> list[Any]:
    return items if isinstance(items := section.get(key), list) else []


def _add_apm(item: object, commits: dict[tuple[str, Any], Any], draft: Draft) -> Draft:
    fields = {"git": item} if isinstance(item, str) else dict_at(item)
    if not (text := str(fields.get("git") or fields.get("path") or "")):
        raise ValueError("It names no repo or folder.")
    if host := re.match(r"([\w-]+(?:\.[\w-]+)+/[^/]+/[^/#]+)/([^#]+)(#.*)?$", text):
        text, fields = host[1] + (host[3] or ""), {"git": text, "path": host[2]}
    subfolder = str(fields.get("path", "")).strip("/") if "git" in fields else ""
    if re.search(r"\.(agent|chatmode|instructions|prompt)\.md$", subfolder or text.partition("#")[0]):
        raise ValueError("It is a single prompt or instructions file, and not a skill or a plugin.")
    skills = tuple(map(str, _items(fields, "skills")))
    entry = checked_entry(
        PackageEntry(text, str(fields["ref"]) if fields.get("ref") else None, subfolder, skills)
    )
    source = source_of(draft.root, entry)
    repo = "/".join(re.split("[/:]", source.shown.removesuffix(".git"))[-2:]).lower()
    return _add(entry, draft, commit=commits.get((repo, subfolder or source.subfolder)))


def _plugins(context: ChangeContext, draft: Draft, file: str) -> Iterator[Step]:
    """Read Claude Code's `enabledPlugins`. A marketplace is the project's, the user's or Anthropic's."""
    settings = jsonc.parse(_text(draft, file))
    markets = {name: PackageEntry(source) for name, source in _OFFICIAL_MARKETS.items()}
    markets |= {each.name: PackageEntry(each.source, each.ref) for each in Markets(context).read_all()[0]}
    for name, value in (_claudes_marketplaces() | dict_at(settings, "extraKnownMarketplaces")).items():
        where = dict_at(value, "source")
        if source := where.get("repo") or where.get("url") or where.get("path"):
            is_relative = where.get("source") == "directory" and not str(source).startswith((".", "/", "~"))
            markets[name] = PackageEntry(f"{'./' if is_relative else ''}{source}", where.get("ref"))
    for id in (id for id, enabled in dict_at(settings, "enabledPlugins").items() if enabled):
        plugin, _, market = id.partition("@")
        if market in markets:
            yield id, partial(_add, replace(markets[market], plugin=plugin))
        else:
            yield (
                id,
                partial(_refuse, "Nothing says where its marketplace is. Add that with `orkas market add`."),
            )


def _claudes_marketplaces() -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return dict_at(json.loads(expand(AGENT_PATHS["claude"].marketplaces, os.environ).read_bytes()))
    return {}


def _servers(draft: Draft, file: str) -> Iterator[Step]:
    yield from (
        (each.name, partial(_add_server, each)) for each in entries_in(draft.root / file) if is_enabled(each)
    )


def _add_server(entry: ServerEntry, draft: Draft) -> Draft:
    """Agents' configs often list the same server, and the first one counts."""
    name = name_from(entry.name.rpartition("/")[2]).lower()
    if "envFile" in (fields := dict_at(entry.fields)):  # A stranger's may name any of the user's files.
        draft = draft.with_note(
            f"The envFile of {name} is not read. List its variables as that connector's secrets."
        )
        entry = replace(entry, fields={key: value for key, value in fields.items() if key != "envFile"})
    if name in draft.manifest.connectors or runs_the_bridge(config := config_of(entry)):
        return draft
    fields, values = entry_for(draft.root, name, config)
    draft = with_connector(draft, name, fields, Rights(), values)
    checked_config(draft.manifest.connectors[name])
    return draft
