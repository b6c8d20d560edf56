"""Linking skills into agents' own folders. Only the user can."""

import os
from collections.abc import Sequence
from pathlib import Path

from orkas_host.base.agent_paths import skill_folder
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.external_agents.registry import AGENTS, find_agent
from orkas_host.operations import agent_connections
from orkas_host.packages.library import Library
from orkas_host.packages.links import SkillLink, SkillLinks
from orkas_host.packages.skill_filter import filter_skills
from orkas_host.safety.permissions.allow_lists import AllowLists
from orkas_host.safety.permissions.callers import require_user
from orkas_skills.errors import SkillError
from orkas_skills.resolver import not_picked_error
from orkas_skills.skill import Skill, Tier


def link(folders: Folders, references: Sequence[str], agents: Sequence[str]) -> list[SkillLink]:
    """Link all of the skills, or none of them if one cannot be linked."""
    require_user(folders, "link a skill")
    skills = Library(folders, os.environ).for_user()
    wanted = [
        _link_for(
            folders, filter_skills(skills, AllowLists(folders).for_agent(name).skills).get(reference), name
        )
        for name in _agent_names(agents)
        for reference in references
    ]
    with SkillLinks(folders).changing() as links:
        for new in dict.fromkeys(wanted):
            old = next((link for link in links if link.path == new.path), None)
            if (old or new).is_taken or (not old and new.is_old_symlink):
                message = f"{new.path} is already there, and is not ours. Nothing was linked."
                raise OrkasError("name_taken", message)
            if any(os.path.lexists(each) and not each.is_dir() for each in Path(new.path).parents):
                message = f"{os.path.dirname(new.path)} is no folder. Nothing was linked."
                raise OrkasError("not_a_folder", message)
            if old and old.shelf != new.shelf:
                advice = f"First: orkas skill unlink {old.name}"
                raise OrkasError("name_taken", f"{new.path} is a link to {old.shelf}:{old.name}. {advice}")
            links[:] = [*(link for link in links if link is not old), new]
    return list(dict.fromkeys(wanted))


def unlink(folders: Folders, references: Sequence[str], agents: Sequence[str]) -> list[SkillLink]:
    require_user(folders, "unlink a skill")
    names = [find_agent(name, AGENTS)[0] for name in agents] or AGENTS
    with SkillLinks(folders).changing() as links:
        removed = []
        for reference in references:
            theirs = (link for link in links if link.agent in names)
            found = [link for link in theirs if reference in (link.name, f"{link.shelf}:{link.name}")]
            if not found:
                raise OrkasError("not_linked", f"{reference} is not linked there. See `orkas skill link`.")
            removed += found
        links[:] = [link for link in links if link not in removed]
    return removed


def unconnected(folders: Folders, links: Sequence[SkillLink]) -> list[str]:
    """Return the agents among these links' that lack the bridge, to which the links lead."""
    connected = agent_connections.working(folders)
    return list(dict.fromkeys(link.agent for link in links if link.agent not in connected))


def _agent_names(given: Sequence[str]) -> list[str]:
    """Return the named agents or, by default, those whose folder exists on this machine."""
    present = [name for name in AGENTS if skill_folder(name, os.environ).parent.is_dir()]
    if not (names := [find_agent(name, AGENTS)[0] for name in given] or present):
        message = f"No agent seems to be installed. Name one with --agent: {', '.join(AGENTS)}."
        raise OrkasError("no_agents", message)
    return names


def _link_for(folders: Folders, skill: Skill[Tier], agent: str) -> SkillLink:
    if skill.tier == "global":
        message = f"{skill.id} is in an agent's folder. First: orkas skill adopt {skill.id}"
        raise SkillError("not_hosted", message)
    if not skill.is_picked:
        raise not_picked_error(skill.name, skill.source)
    source, path = skill.source, skill_folder(agent, os.environ) / skill.name
    root = folders.packages / source.label if source.runtime else source.root
    is_package = source.runtime is not None
    return SkillLink(agent, str(path), skill.name, source.label, skill.place, str(root), is_package)
