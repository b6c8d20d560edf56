"""Linking skills into agents' own folders. Only the user can."""

import os
from collections.abc import Sequence
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.external_agents.registry import AGENTS, named
from orkas_host.operations import agent_connections
from orkas_host.packages.library import Library
from orkas_host.packages.links import SkillLink, SkillLinks
from orkas_host.packages.skill_filter import narrowed
from orkas_host.safety.permissions.allow_lists import AllowLists
from orkas_host.safety.permissions.callers import require_user
from orkas_skills.errors import SkillError
from orkas_skills.resolver import not_picked
from orkas_skills.skill import Skill, Tier


def link(folders: Folders, references: Sequence[str], agents: Sequence[str]) -> list[SkillLink]:
    """All of them, or none."""
    require_user(folders, "link a skill")
    skills = Library(folders, os.environ).for_user()
    wanted = [
        _link_for(folders, narrowed(skills, AllowLists(folders).of(name).skills).get(reference), name)
        for name in _names(agents)
        for reference in references
    ]
    with SkillLinks(folders).changing() as links:
        for new in dict.fromkeys(wanted):
            old = next((each for each in links if each.path == new.path), None)
            if (old or new).is_taken or (not old and new.is_old_symlink):
                raise OrkasError(
                    "name_taken", f"{new.path} is already there, and is not ours. Nothing was linked."
                )
            if any(os.path.lexists(each) and not each.is_dir() for each in Path(new.path).parents):
                raise OrkasError(
                    "not_a_folder", f"{os.path.dirname(new.path)} is no folder. Nothing was linked."
                )
            if old and old.shelf != new.shelf:
                message = (
                    f"{new.path} is a link to {old.shelf}:{old.name}. First: orkas skill unlink {old.name}"
                )
                raise OrkasError("name_taken", message)
            links[:] = [*(each for each in links if each is not old), new]
    return list(dict.fromkeys(wanted))


def unlink(folders: Folders, references: Sequence[str], agents: Sequence[str]) -> list[SkillLink]:
    require_user(folders, "unlink a skill")
    names = [named(each, AGENTS)[0] for each in agents] or AGENTS
    with SkillLinks(folders).changing() as links:
        meant = []
        for reference in references:
            found = [
                each
                for each in links
                if each.agent in names and reference in (each.name, f"{each.shelf}:{each.name}")
            ]
            if not found:
                raise OrkasError("not_linked", f"{reference} is not linked there. See `orkas skill link`.")
            meant += found
        links[:] = [each for each in links if each not in meant]
    return meant


def unconnected(folders: Folders, links: Sequence[SkillLink]) -> list[str]:
    """Return the agents among these links' that lack the bridge, to which the links lead."""
    connected = {each.agent for each in agent_connections.connections(folders) if not each.fault}
    return list(dict.fromkeys(each.agent for each in links if each.agent not in connected))


def _names(given: Sequence[str]) -> list[str]:
    """By default, the agents that have a folder of their own here."""
    present = [name for name, agent in AGENTS.items() if agent.skill_folder(os.environ).parent.is_dir()]
    if not (names := [named(each, AGENTS)[0] for each in given] or present):
        raise OrkasError(
            "no_agents", f"No agent seems to be installed. Name one with --agent: {', '.join(AGENTS)}."
        )
    return names


def _link_for(folders: Folders, skill: Skill[Tier], agent: str) -> SkillLink:
    if skill.tier == "global":
        raise SkillError(
            "not_hosted", f"{skill.id} is in an agent's folder. First: orkas skill adopt {skill.id}"
        )
    if not skill.is_picked:
        raise not_picked(skill.name, skill.shelf)
    shelf, path = skill.shelf, AGENTS[agent].skill_folder(os.environ) / skill.name
    root = folders.packages / shelf.label if shelf.runtime else shelf.root
    return SkillLink(
        agent, str(path), skill.name, shelf.label, skill.place, str(root), shelf.runtime is not None
    )
