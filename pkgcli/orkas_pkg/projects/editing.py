"""Add to a project's manifest, remove from it, and drop its pins."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from orkas_host.base.errors import OrkasError
from orkas_host.base.paths import is_within
from orkas_host.base.project_root import MANIFEST
from orkas_host.base.text import did_you_mean
from orkas_host.projects.files import read_file
from orkas_host.projects.manifest import PackageEntry, RequestedRights, checked_entry
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.install import is_package_name, refuse_bad_name
from orkas_pkg.plugins.formats import MARKETPLACES
from orkas_pkg.projects.draft import ProjectDraft
from orkas_pkg.projects.fetching import has_login, source_of
from orkas_pkg.sources.parse import parse
from orkas_pkg.sources.source import Source, bad_source
from orkas_skills.names import normalise


def with_package(
    draft: ProjectDraft, wanted: PackageEntry, name: str | None = None
) -> tuple[ProjectDraft, str]:
    """Add a package, or widen the entry that has its source already. Return its name too."""
    if wanted.plugin and os.path.normpath(wanted.source) == ".":
        wanted = _plugin_at_top(draft, wanted)
    wanted = checked_entry(wanted)
    source, entries = source_of(draft.root, wanted), draft.manifest.packages
    same = (each for each, entry in entries.items() if _is_same_place(draft, entry, wanted, source))
    if name is not None:
        refuse_bad_name(name)
    name = name or next(same, None) or _free_name(draft, wanted, source)
    fields: dict[str, Any] = {
        "source": wanted.source,
        **{key: getattr(wanted, key) for key in ("ref", "subfolder", "plugin", "skills", "dependencies")},
    }
    fields |= {"skills_only": wanted.skills_only or None}
    if old := entries.get(name):
        if not _is_same_place(draft, old, wanted, source):
            raise OrkasError(
                "name_taken", f"{name} is from {old.source}. Remove it first, or give another --name."
            )
        fields |= {"skills_only": wanted.skills_only or (old.skills_only and bool(wanted.skills)) or None}
        is_all = not (old.skills and wanted.skills)
        fields |= {"ref": wanted.ref or (old.ref if wanted.source == old.source else None)}
        fields |= {"skills": () if is_all else _joined(old.skills, wanted.skills)}
        fields |= {"dependencies": _joined(old.dependencies, wanted.dependencies)}
    return draft.with_entry("package", name, fields | _rights(old or RequestedRights(), wanted)), name


def typed_entry(
    context: ChangeContext, draft: ProjectDraft, text: str, options: PackageEntry
) -> PackageEntry:
    """Return the entry for a source as the user has typed it, which may be PLUGIN@MARKETPLACE."""
    from orkas_pkg.markets.store import Markets

    markets = Markets(context)
    if "/" not in text and text.partition("@")[2] in markets.names():
        market, plugin = markets.find(text)
        text, options = market.source, replace(options, plugin=plugin.name, ref=options.ref or market.ref)
    source = parse(text)
    if source.address.startswith("/"):
        real = os.path.realpath(source.address)
        if not is_within(real, str(draft.root)) or (real == str(draft.root) and not options.plugin):
            advice = f"Give a repo's address, or a folder within {draft.root}."
            raise bad_source(
                f"{text} is a path of this machine, and {MANIFEST} is for every machine. {advice}"
            )
        text = f"./{os.path.relpath(real, draft.root)}"
    elif not source.skill and not has_login(source):
        return replace(options, source=text.strip())
    elif source.browser_path:
        raise bad_source(f"The address has a login, and {MANIFEST} holds no secret. Leave that out.")
    else:
        text = source.shown
    skills = _joined(options.skills, tuple(filter(None, [source.skill])))
    return replace(
        options, source=text, ref=source.chosen_ref(options.ref), subfolder=source.subfolder, skills=skills
    )


def with_connector(
    draft: ProjectDraft,
    name: str,
    fields: Mapping[str, Any],
    rights: RequestedRights,
    values: Mapping[str, str],
) -> ProjectDraft:
    refuse_bad_name(name)
    given = RequestedRights(**{key: tuple(fields.get(key, ())) for key in vars(rights)})
    added = draft.with_entry("connector", name, {**fields, **_rights(given, rights)})
    return replace(added, values={**draft.values, name: values})


def without(
    draft: ProjectDraft, names: Sequence[str], kinds: Sequence[str]
) -> tuple[ProjectDraft, list[str]]:
    """Remove entries, and return their titles too."""
    manifest, titles = draft.manifest, list[str]()
    entries: dict[str, Mapping[str, RequestedRights]] = {
        "package": manifest.packages,
        "connector": manifest.connectors,
    }
    for name in dict.fromkeys(names):
        found = [kind for kind in kinds if name in entries[kind]]
        if not found:
            known = [each for kind in kinds for each in entries[kind]]
            hint = did_you_mean(name, known, f"It has: {', '.join(known) or 'none'}.")
            raise OrkasError("unknown_package", f"{MANIFEST} has no {' or '.join(kinds)} {name!r}. {hint}")
        draft, titles = draft.without_entry(found[0], name), [*titles, f"{found[0]} {name}"]
    return draft, titles


def without_pins(draft: ProjectDraft, names: Sequence[str]) -> ProjectDraft:
    """Drop the pins of these entries or, without any, all pins."""
    for name in set(names) - {*draft.manifest.packages, *draft.manifest.connectors}:
        raise OrkasError("unknown_package", f"{MANIFEST} has no package or connector {name!r}.")
    servers = {name: pin for name, pin in draft.lock.connectors.items() if names and name not in names}
    pins = {name: pin for name, pin in draft.lock.packages.items() if names and name not in names}
    own = draft.lock.skill_dependencies if names else {}
    lock = replace(draft.lock, packages=pins, skill_dependencies=own, connectors=servers)
    updating = frozenset(draft.lock.packages.keys() - pins.keys())
    return replace(draft, lock=lock, has_skill_pins=draft.has_skill_pins and bool(names), updating=updating)


def _plugin_at_top(draft: ProjectDraft, wanted: PackageEntry) -> PackageEntry:
    """Name the plugin's own folder or repo, since trust in the whole project would lapse with every edit."""
    from orkas_pkg.markets.listing import read_market
    from orkas_pkg.markets.store import plugin_in

    listing = next(filter(None, (read_file(draft.root, path) for path in MARKETPLACES)), b"")
    plugin = plugin_in(read_market(listing, parse(str(draft.root)), None, None), wanted.plugin or "")
    if plugin.source:
        return replace(wanted, source=plugin.source, ref=plugin.ref, subfolder=plugin.subfolder, plugin=None)
    folder = plugin.subfolder or os.path.commonpath(plugin.skills or ["skills"])
    return replace(wanted, source=f"./{folder}", plugin=None)


def _is_same_place(draft: ProjectDraft, entry: PackageEntry, wanted: PackageEntry, source: Source) -> bool:
    try:
        other = source_of(draft.root, entry)
    except OrkasError:
        return entry.source == wanted.source
    places = (
        (each.subfolder or its.subfolder, its.browser_path, each.plugin)
        for each, its in ((entry, other), (wanted, source))
    )
    return source.is_same_as(other.shown) and len({*places}) == 1


def _free_name(draft: ProjectDraft, entry: PackageEntry, source: Source) -> str:
    taken = {*map(normalise, draft.manifest.packages)}
    subfolder = entry.subfolder or source.subfolder or source.browser_path.partition("/")[2]
    names = [*filter(None, [entry.plugin]), *source.package_names(subfolder)]
    names += [f"{names[0][:60]}-{number}" for number in range(2, len(taken) + 3)]
    return next(name for name in names if is_package_name(name) and normalise(name) not in taken)


def _rights(old: RequestedRights, new: RequestedRights) -> dict[str, tuple[str, ...]]:
    return {key: _joined(getattr(old, key), getattr(new, key)) for key in vars(RequestedRights())}


def _joined(old: tuple[str, ...], new: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*old, *new)))
