"""A reader of another tool's file gives steps, each of which adds one entry to the draft."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from orkas_host.base.names import name_from
from orkas_host.base.untyped_json import dict_at
from orkas_host.connectors.importing.config_files import ServerEntry
from orkas_host.connectors.importing.entries import config_of
from orkas_host.connectors.importing.found_servers import runs_the_bridge
from orkas_host.projects.files import read_file
from orkas_host.projects.lock import PackagePin
from orkas_host.projects.manifest import PackageEntry, RequestedRights
from orkas_pkg.projects.draft import ProjectDraft
from orkas_pkg.projects.editing import with_connector, with_package
from orkas_pkg.projects.servers import checked_config, entry_for

Step = tuple[str, Callable[[ProjectDraft], ProjectDraft]]
"""The text is the name that the file gives to the entry."""


def text_of(draft: ProjectDraft, file: str) -> str:
    data = read_file(draft.root, file) or b""
    return data.decode(json.detect_encoding(data))


def refuse(reason: str, _draft: ProjectDraft) -> ProjectDraft:
    raise ValueError(reason)


def add_package(
    entry: PackageEntry, draft: ProjectDraft, name: str | None = None, **pinned: Any
) -> ProjectDraft:
    draft, name = with_package(draft, entry, name)
    pins = dict(draft.lock.packages)
    if any(pinned.values()):
        pins[name] = replace(PackagePin.asked_by(draft.manifest.packages[name]), **pinned)
    return replace(draft, optional=draft.optional | {name}, lock=replace(draft.lock, packages=pins))


def add_server(entry: ServerEntry, draft: ProjectDraft) -> ProjectDraft:
    """Agents' configs often list the same server, and the first one counts."""
    name = name_from(entry.name.rpartition("/")[2]).lower()
    if "envFile" in (fields := dict_at(entry.fields)):  # A stranger's may name any of the user's files.
        draft = draft.with_note(f"The envFile of {name} is not read. List its variables as its secrets.")
        entry = replace(entry, fields={key: value for key, value in fields.items() if key != "envFile"})
    if name in draft.manifest.connectors or runs_the_bridge(config := config_of(entry, allow_http=True)):
        return draft
    fields, values = entry_for(draft.root, name, config)
    draft = with_connector(draft, name, fields, RequestedRights(), values)
    checked_config(draft.manifest.connectors[name])
    return draft
