"""Limiting the skills, connectors and tools that an agent may use. Only the user can."""

import os
from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from orkas_host.base.agent_paths import skill_folder
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.connectors.store import Connectors, listed_names
from orkas_host.engine.tools import PLUGIN_SEPARATOR
from orkas_host.external_agents.registry import AGENTS, canonical_name
from orkas_host.groupchat.members import Members, closest_name
from orkas_host.operations import agent_connections
from orkas_host.packages.library import Library
from orkas_host.packages.links import SkillLink, SkillLinks
from orkas_host.packages.skill_filter import command_names, filter_skills, names_of
from orkas_host.projects.current import current_folder, library_at
from orkas_host.safety.permissions.allow_lists import AllowList, AllowLists, Patterns, list_allows
from orkas_host.safety.permissions.audit import Audit
from orkas_host.safety.permissions.callers import require_user
from orkas_host.safety.permissions.runs import COMMANDER, parse_agent_or_commander
from orkas_host.safety.vault.store import Vault
from orkas_host.tools.signatures import ALL_SIGNATURES


class LimitResult(NamedTuple):
    agent: str
    lists: AllowList
    removed_links: list[SkillLink]
    is_known_agent: bool


def limit(folders: Folders, name: str, **lists: Patterns) -> LimitResult:
    """Replace the agent's allow-lists that are given, and unlink the skills that it may no longer use."""
    require_user(folders, "change what an agent may use")
    members = [member.name for member in Members(folders).all()]
    in_use = {connection.runs_as.casefold() for connection in agent_connections.connections(folders)}
    in_use |= {member.casefold() for member in members}
    name = name if name.casefold() in in_use else canonical_name(name)
    if not (is_known := name.casefold() in (*AGENTS, COMMANDER, *in_use)):
        _refuse_typo(folders, name, members)
    changed = AllowLists(folders).change(parse_agent_or_commander(name), **lists)
    return LimitResult(name, changed, _unlink_barred(folders, name, changed.skills), is_known)


def _refuse_typo(folders: Folders, name: str, members: list[str]) -> None:
    """Refuse a name that is close to a member's, unless it already has an allow-list or has made calls."""
    if name.casefold() in AllowLists(folders).all() or not (similar := closest_name(name, members)):
        return
    if not any(entry.agent.casefold() == name.casefold() for entry in Audit(folders).entries(0, inf)):
        message = f"There is no agent {name!r}, so nothing was limited. Did you mean {similar}?"
        raise OrkasError("unknown_agent", message)


def _unlink_barred(folders: Folders, name: str, allowed: Patterns) -> list[SkillLink]:
    """Match links by their folder, which several agents may share."""
    folder = name.casefold() in AGENTS and os.path.realpath(skill_folder(name.casefold(), os.environ))
    if not folder or allowed is None:
        return []
    skills = filter_skills(Library(folders, {}).for_agents(), allowed)
    barred = {(skill.source.label, skill.name) for skill in skills.everything if not skills.admits(skill)}
    with SkillLinks(folders).changing() as links:
        in_folder = (link for link in links if os.path.realpath(os.path.dirname(link.path)) == folder)
        removed = [link for link in in_folder if (link.shelf, link.name) in barred]
        links[:] = [link for link in links if link not in removed]
    return removed


def unmatched_patterns(folders: Folders, lists: AllowList) -> Iterator[str]:
    """Yield the patterns that match nothing installed. Plugins' tools pass, as only a turn knows them."""
    tools = [tool.name for tool in ALL_SIGNATURES]
    tools += [pattern for pattern in lists.tools or () if PLUGIN_SEPARATOR in pattern]
    for patterns, names in (
        (lists.skills, _skill_names(folders) if lists.skills else []),
        (lists.connectors, _connector_names(folders) if lists.connectors else []),
        (lists.tools, tools),
    ):
        yield from (pattern for pattern in patterns or () if not list_allows((pattern,), names))


def _skill_names(folders: Folders) -> list[str]:
    skills = library_at(folders, {}).for_agents()
    commands = (names for source in skills.sources for names in command_names(source).values())
    return [name for names in (*map(names_of, skills.everything), *commands) for name in names]


def _connector_names(folders: Folders) -> list[str]:
    connectors = Connectors(folders, Vault(folders, os.environ), workspace=current_folder()).all()
    return [name for connector in connectors for name in listed_names(connector.id)]
