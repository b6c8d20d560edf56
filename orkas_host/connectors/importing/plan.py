"""What an import would do. Working that out changes nothing."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from orkas_bridge.relay import PROGRAM
from orkas_host.base.errors import OrkasError, describe
from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.importing.config_files import ServerEntry, entries_in
from orkas_host.connectors.importing.entries import config_of, is_enabled
from orkas_host.connectors.placeholders import keeping_values
from orkas_host.connectors.store import Connectors, StoredConnector, custom_id

MAX_ENTRIES = 1000


@dataclass(frozen=True)
class ImportCandidate:
    id: str
    entry: ServerEntry
    saved: StoredConnector
    enabled: bool
    replaces: ConnectorConfig | None


@dataclass(frozen=True)
class ImportProblem:
    path: Path
    name: str | None
    reason: str


@dataclass
class ImportPlan:
    proposals: list[ImportCandidate] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    problems: list[ImportProblem] = field(default_factory=list)


def survey(connectors: Connectors, files: Iterable[Path], only: Sequence[str] = ()) -> ImportPlan:
    found = ImportPlan()
    taken = {each.id: held.saved for each in connectors.all() if (held := connectors.readable(each.id))}
    wanted = set(map(custom_id, only))
    for entry in _entries(files, found.problems):
        try:
            if wanted and not entry.fault and custom_id(entry.name) not in wanted:
                continue
            config = config_of(entry)
            if any(os.path.basename(word) == PROGRAM for word in config.command):
                continue
            saved = StoredConnector(
                config, os.environ.get("PATH", ""), f"{entry.file} {entry.project} {entry.name}", config
            )
            id = _id_for(custom_id(entry.name), saved, taken)
        except (OrkasError, OSError) as error:
            found.problems.append(ImportProblem(entry.file, entry.name, describe(error)))
            continue
        if (old := taken.get(id)) and _is_same(old, config):
            found.unchanged.append(id)
            continue
        taken[id] = saved = replace(saved, config=keeping_values(config, old.config)) if old else saved
        found.proposals.append(
            ImportCandidate(id, entry, saved, is_enabled(entry), old.config if old else None)
        )
    new = {each.id for each in found.proposals}
    found.unchanged = [id for id in dict.fromkeys(found.unchanged) if id not in new]
    return found


def _entries(files: Iterable[Path], problems: list[ImportProblem]) -> Iterable[ServerEntry]:
    for file in files:
        try:
            if len(entries := entries_in(file)) > MAX_ENTRIES:
                raise OrkasError("bad_config", f"It has over {MAX_ENTRIES:,} servers.")
            yield from entries
        except (OrkasError, OSError) as error:
            problems.append(ImportProblem(file, None, describe(error)))


def _id_for(wanted: str, new: StoredConnector, taken: Mapping[str, StoredConnector]) -> str:
    """The namesake that is the same server, or came from the same entry. Failing that, a free name."""
    namesakes = [id for id in taken if id == wanted or id.removeprefix(f"{wanted}-").isdecimal()]
    same = [id for id in namesakes if _is_same(taken[id], new.config)]
    earlier = [id for id in namesakes if taken[id].source == new.source and _is_as_imported(taken[id])]
    free = (id for number in count(1) if (id := f"{wanted}-{number}" if number > 1 else wanted) not in taken)
    return [*same, *earlier, next(free)][0]


def _is_same(old: StoredConnector, new: ConnectorConfig) -> bool:
    return new == old.imported or keeping_values(new, old.config) == old.config


def _is_as_imported(saved: StoredConnector) -> bool:
    return replace(saved.config, values={}) == saved.imported
