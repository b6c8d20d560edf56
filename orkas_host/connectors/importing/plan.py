"""Work out what an import would do, without changing anything."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.settings import read_rule_entries
from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.importing.config_files import ServerEntry
from orkas_host.connectors.importing.entries import is_enabled
from orkas_host.connectors.importing.found_servers import (
    FoundServer,
    ImportProblem,
    find_servers,
    identity,
    with_limits_of,
    with_overrides,
    without_stored_parts,
)
from orkas_host.connectors.importing.rules import RuleEntry, rules_for
from orkas_host.connectors.placeholders import with_stored_values
from orkas_host.connectors.store import Connectors, StoredConnector, custom_id
from orkas_host.packages.registry import Registry


@dataclass(frozen=True)
class ImportCandidate:
    id: str
    entry: ServerEntry
    saved: StoredConnector
    enabled: bool
    replaces: ConnectorConfig | None


@dataclass
class ImportPlan:
    candidates: list[ImportCandidate] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    problems: list[ImportProblem] = field(default_factory=list)
    alternatives: list[str] = field(default_factory=list)
    rules: list[RuleEntry] = field(default_factory=list)
    """These are added to the settings."""
    servers: dict[str, list[FoundServer]] = field(default_factory=dict)
    """Each connector, new or not, stands for these entries."""


def plan_import(
    connectors: Connectors,
    files: Iterable[Path],
    only: Sequence[str],
    agent_names: Mapping[str, list[str]],
    *,
    allow_http: bool,
) -> ImportPlan:
    """`agent_names` has the names of each agent whose bridge goes by another than its own."""
    plan, wanted = ImportPlan(), set(map(custom_id, only))

    def is_wanted(entry: ServerEntry) -> bool:
        _refuse_installed(connectors.folders, entry.file)
        if entry.is_alternative and not (wanted or entry.fault):
            plan.alternatives.append(entry.name)
        if entry.fault and not entry.is_alternative:
            return True
        return custom_id(entry.name) in wanted or not (wanted or entry.is_alternative)

    groups: dict[tuple[str, str], list[FoundServer]] = {}
    for server in with_overrides([*find_servers(files, plan.problems, is_wanted, allow_http)]):
        groups.setdefault((custom_id(server.entry.name), identity(server.config)), []).append(server)
    readable = (connectors.get_unless_damaged(summary.id) for summary in connectors.all())
    existing = {connector.id: connector.stored for connector in readable if connector}
    for (name, _), servers in groups.items():
        _add_to_plan(plan, _id_for(name, servers, existing, plan), servers, existing)
    present = read_rule_entries(
        connectors.folders, lambda entries: entries if isinstance(entries, list) else []
    )
    named = (
        rule | {"agent": agent_names[rule["agent"]]} if rule.get("agent") in agent_names else rule
        for rule in plan.rules
    )
    plan.rules = [rule for rule in named if rule not in present]
    return plan


def _add_to_plan(
    plan: ImportPlan, id: str, servers: list[FoundServer], existing: dict[str, StoredConnector]
) -> None:
    old, config = existing.get(id), _combined([server.config for server in servers])
    new = StoredConnector(config, os.environ.get("PATH", ""), servers[0].source, config)
    existing[id] = saved = _updated(old, new, servers) if old else new
    plan.servers.setdefault(id, []).extend(servers)
    has_other_users = bool(old) and not any(saved.source == server.source for server in servers)
    plan.rules += rules_for(id, saved.config, servers, has_other_users=has_other_users)
    if old and old.config == saved.config:
        plan.unchanged.append(id)
    else:
        enabled = any(is_enabled(server.entry) for server in servers)
        plan.candidates.append(
            ImportCandidate(id, servers[0].entry, saved, enabled, old.config if old else None)
        )


def _combined(configs: Sequence[ConnectorConfig]) -> ConnectorConfig:
    """Return one config for all agents. Where their tool filters differ, rules keep each to its own."""
    first = configs[0]
    return replace(
        first,
        projects=_all_projects(*(config.projects for config in configs)),
        only_tools=first.only_tools if all(each.only_tools == first.only_tools for each in configs) else None,
        except_tools=tuple(
            tool for tool in first.except_tools if all(tool in each.except_tools for each in configs)
        ),
    )


def _updated(old: StoredConnector, new: StoredConnector, servers: Sequence[FoundServer]) -> StoredConnector:
    """Follow the entry that a connector came from. Another entry for it can only add a project."""
    if not _is_same(old, new.config):
        return replace(new, config=with_stored_values(new.config, old.config))
    if old.imported and _follows(old, servers):
        limited = (with_limits_of(new.config, each) for each in (old.config, old.imported))
        return replace(old, config=next(limited), imported=next(limited))
    known = (old.imported or old.config).projects
    if (projects := _all_projects(known, new.config.projects)) == known:
        return old
    config = replace(old.config, projects=_all_projects(old.config.projects, new.config.projects))
    return replace(old, config=config, imported=old.imported and replace(old.imported, projects=projects))


def _all_projects(*scopes: tuple[str, ...]) -> tuple[str, ...]:
    """An empty scope means every project."""
    return tuple(dict.fromkeys(path for scope in scopes for path in scope)) if all(scopes) else ()


def _refuse_installed(folders: Folders, file: Path) -> None:
    """A copy of a package's server would go on running this version after an update."""
    if (real := file.resolve()).is_relative_to(packages := folders.packages.resolve()):
        name = real.relative_to(packages).parts[0]
        if Registry(folders).get(name).record.release.contents.servers:
            advice = f"which brings its servers: see `orkas pkg info {name}`"
            raise OrkasError("in_package", f"It belongs to the package {name}, {advice}.")


def _id_for(
    wanted: str, servers: Sequence[FoundServer], existing: Mapping[str, StoredConnector], plan: ImportPlan
) -> str:
    """Return the id of a namesake that is the same server or came from the same entry, or a free one."""
    namesakes = [id for id in existing if id == wanted or id.removeprefix(f"{wanted}-").isdecimal()]
    same = [id for id in namesakes if _is_same(existing[id], servers[0].config)]
    earlier = [id for id in namesakes if id not in plan.servers and _follows(existing[id], servers)]
    numbered = (f"{wanted}-{number}" if number > 1 else wanted for number in count(1))
    return [*same, *earlier, next(id for id in numbered if id not in existing)][0]


def _is_same(old: StoredConnector, new: ConnectorConfig) -> bool:
    return any(config and identity(config) == identity(new) for config in (old.imported, old.config))


def _follows(saved: StoredConnector, servers: Sequence[FoundServer]) -> bool:
    """Return whether a connector came from one of these entries, and the user has not edited it since."""
    is_unedited = saved.imported and without_stored_parts(saved.config) == without_stored_parts(
        saved.imported
    )
    return bool(is_unedited) and any(saved.source == server.source for server in servers)
