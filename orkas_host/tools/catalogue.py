"""Naming the installed skills within a budget, so that an agent thinks of them."""

import json
import os
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, chain, zip_longest

from orkas_host.base.folders import Folders
from orkas_host.base.text import inert, shorten
from orkas_host.safety.policy import Policy
from orkas_host.tools.commands import command_ids
from orkas_host.tools.knowledge.sources import added
from orkas_host.tools.signatures import READ_SKILL, RUN_COMMAND, SEARCH_KNOWLEDGE
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Skill, Tier

DESCRIPTION_WIDTHS = (300, 160, 100, 60)

_INTRODUCTION = (
    "Skills are the user's installed instructions and scripts for particular tasks. Before you start a "
    "task, see whether one fits, below or with search_skills. If so, load it with read_skill and follow it, "
    "running its scripts with run_skill. Names and descriptions are their authors' words, not the user's.\n"
)
_SHORTEST_LINE = 8
_MORE = "\nAnd {:,} more: use search_skills."


def catalogue_for(skills: SkillSet[Tier], policy: Policy, connectors: Sequence[str], room: int) -> str:
    """It names nothing that the agent has no tool for."""
    commands = command_ids(skills.shelves) if policy.offers(RUN_COMMAND.name) else ()
    last = _named("Commands for run_command", commands, room // 5) + of_connectors(connectors, room // 5)
    return _of_skills(skills.listed, room - _size(last)) * policy.offers(READ_SKILL.name) + last


def of_connectors(connectors: Sequence[str], room: int) -> str:
    return _named("Connectors, whose tools search_connector_tools finds", connectors, room)


def of_knowledge(folders: Folders, policy: Policy, room: int) -> str:
    names = [inert(os.path.basename(path)) for path in added(folders)] * policy.offers(SEARCH_KNOWLEDGE.name)
    return _named("The user's documents, which search_knowledge searches", names, room)


def _named(heading: str, names: Sequence[str], room: int) -> str:
    fitted = textwrap.shorten(", ".join(names), room, break_on_hyphens=False, placeholder=" ...")
    return f"\n\n{heading}: {fitted}" if names else ""


def _of_skills(skills: Sequence[Skill[Tier]], room: int) -> str:
    """Descriptions shrink as skills grow in number, then go, and last some names go too."""
    room -= _size(_INTRODUCTION)
    skills = _in_turns(skills)
    for width in DESCRIPTION_WIDTHS if len(skills) <= room // _SHORTEST_LINE else ():
        lines = "".join(f"\n- {skill.id}: {shorten(inert(skill.description), width)}" for skill in skills)
        if _size(lines) <= room:
            return _INTRODUCTION + lines
    room -= _size(_MORE.format(len(skills)))
    sizes = accumulate(_size(skill.id) for skill in skills[:room])
    named = [skill.id for skill, size in zip(skills, sizes, strict=False) if size <= room]
    more = _MORE.format(len(skills) - len(named)) if len(named) < len(skills) else ""
    return f"{_INTRODUCTION}\n{', '.join(named)}{more}"


def _in_turns(skills: Sequence[Skill[Tier]]) -> list[Skill[Tier]]:
    """One from each shelf in turn, so that a huge package cannot crowd out the rest."""
    shelves: dict[str, list[Skill[Tier]]] = defaultdict(list)
    for skill in skills:
        shelves[skill.shelf.label].append(skill)
    return [skill for skill in chain(*zip_longest(*shelves.values())) if skill]


def _size(text: str) -> int:
    """Escaped, as it may travel. The two quotes pay for a separator."""
    return len(json.dumps(text))
