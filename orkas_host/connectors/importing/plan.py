"""Work out what an import would do, without changing anything."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from orkas_bridge.relay import PROGRAM
from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.folders import Folders
from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.importing.config_files import ServerEntry, entries_in
from orkas_host.connectors.importing.entries import config_of, is_enabled
from orkas_host.connectors.placeholders import with_stored_values
from orkas_host.connectors.store import Connectors, StoredConnector, custom_id
from orkas_host.packages.registry import Registry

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
    candidates: list[ImportCandidate] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    problems: list[ImportProblem] = field(default_factory=list)
    alternatives: list[str] = field(default_factory=list)


def plan_import(connectors: Connectors, files: Iterable[Path], only: Sequence[str] = ()) -> ImportPlan:
    plan = ImportPlan()
    readable = (connectors.get_unless_damaged(summary.id) for summary in connectors.all())
    existing = {connector.id: connector.stored for connector in readable if connector}
    wanted = set(map(custom_id, only))
    for entry in _entries(files, plan.problems):
        try:
            _refuse_installed(connectors.folders, entry.file)
            if entry.is_alternative and custom_id(entry.name) not in wanted:
                plan.alternatives += [] if entry.fault or wanted else [entry.name]
                continue
            if wanted and not entry.fault and custom_id(entry.name) not in wanted:
                continue
            config = config_of(entry)
            if any(os.path.basename(word) == PROGRAM for word in config.command):
                continue
            source = f"{entry.file} {entry.project} {entry.name}"
            saved = StoredConnector(config, os.environ.get("PATH", ""), source, config)
            id = _id_for(custom_id(entry.name), saved, existing)
        except (OrkasError, OSError) as error:
            plan.problems.append(ImportProblem(entry.file, entry.name, describe_error(error)))
            continue
        if (old := existing.get(id)) and _is_same(old, config):
            plan.unchanged.append(id)
            continue
        existing[id] = saved = replace(saved, config=with_stored_values(config, old.config)) if old else saved
        replaces = old.config if old else None
        plan.candidates.append(ImportCandidate(id, entry, saved, is_enabled(entry), replaces))
    new = {each.id for each in plan.candidates}
    plan.unchanged = [id for id in dict.fromkeys(plan.unchanged) if id not in new]
    return plan


def _refuse_installed(folders: Folders, file: Path) -> None:
    """A copy of a package's server would go on running this version after an update."""
    if (real := file.resolve()).is_relative_to(packages := folders.packages.resolve()):
        name = real.relative_to(packages).parts[0]
        if Registry(folders).get(name).record.release.contents.servers:
            advice = f"which brings its servers: see `orkas pkg info {name}`"
            raise OrkasError("in_package", f"It belongs to the package {name}, {advice}.")


def _entries(files: Iterable[Path], problems: list[ImportProblem]) -> Iterable[ServerEntry]:
    for file in files:
        try:
            if len(entries := entries_in(file)) > MAX_ENTRIES:
                raise OrkasError("bad_config", f"It has over {MAX_ENTRIES:,} servers.")
            yield from entries
        except (OrkasError, OSError) as error:
            problems.append(ImportProblem(file, None, describe_error(error)))


def _id_for(wanted: str, new: StoredConnector, existing: Mapping[str, StoredConnector]) -> str:
    """Return the id of a namesake that is the same server or came from the same entry, or a free one."""
    namesakes = [id for id in existing if id == wanted or id.removeprefix(f"{wanted}-").isdecimal()]
    same = [id for id in namesakes if _is_same(existing[id], new.config)]
    earlier = [id for id in namesakes if existing[id].source == new.source and _is_as_imported(existing[id])]
    numbered = (f"{wanted}-{number}" if number > 1 else wanted for number in count(1))
    return [*same, *earlier, next(id for id in numbered if id not in existing)][0]


def _is_same(old: StoredConnector, new: ConnectorConfig) -> bool:
    return _as_written(new) in (_as_written(old.imported), _as_written(old.config))


def _is_as_imported(saved: StoredConnector) -> bool:
    return _as_written(saved.config) == _as_written(saved.imported)


def _as_written(config: ConnectorConfig | None) -> ConnectorConfig | None:
    """Return a config without what only the host keeps."""
    return config and replace(config, values={}, secret_hosts={})
