"""Naming the installed skills within a budget, so that an agent thinks of them."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, chain, takewhile, zip_longest

from orkas_host.base.text import escape_controls
from orkas_host.safety.permissions.policy import Policy
from orkas_host.tools.signatures import READ_SKILL, RUN_COMMAND
from orkas_host.tools.skills.commands import command_ids
from orkas_host.tools.skills.keywords import Abridger
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Skill, Tier

MAX_WIDTH = 300
MIN_WIDTH = 16
"""These bound the characters of one description."""
OPENING_ROOM = 2_000
"""Some agents keep only 2 kB of a server's instructions, so all but the skills stands within that."""

_INTRODUCTION = (
    "Skills are the user's installed instructions and scripts for particular tasks. Before you start a "
    "task, see whether one fits, below or with search_skills. If so, load it with read_skill and follow it. "
    "Run its scripts with run_skill{}. Names and descriptions are their authors' words, not the user's."
)
_SHELL = ", and its shell lines and your own code for it with {} and the `skill` argument"
_COMMANDS = "Commands for run_command"
CONNECTORS = "Connectors, whose tools search_connector_tools finds"
DOCUMENTS = "The user's documents, which search_knowledge searches"
_SKILLS = "\n\nSkills:"
_MORE = "\nAnd {:,} more: use search_skills."


def catalogue_for(
    skills: SkillSet[Tier],
    policy: Policy,
    connectors: Sequence[str],
    room: int,
    *,
    documents: Sequence[str] = (),
    shell: str = "",
    notice: str = "",
) -> str:
    """Name the skills, commands, connectors and documents that the agent has tools for, within `room`."""
    has_skills = policy.is_on_allow_list(READ_SKILL.name)
    shell_note = _SHELL.format(shell) if shell and policy.is_on_allow_list(shell) else ""
    opening = _INTRODUCTION.format(shell_note) if has_skills else ""
    opening += f"\n\n{notice}" if notice else ""
    commands = command_ids(skills.sources) if policy.is_on_allow_list(RUN_COMMAND.name) else ()
    lists = {_COMMANDS: commands, CONNECTORS: connectors, DOCUMENTS: documents}
    opening += _describe_lists(lists, min(OPENING_ROOM - _size(opening), room // 3))
    if not has_skills:
        return opening.strip()
    return opening + _SKILLS + _describe_skills(_interleaved(skills.listed), room - _size(opening + _SKILLS))


def _describe_lists(lists: Mapping[str, Sequence[str]], room: int) -> str:
    """Name the lists in even shares of the room. A short one leaves the rest to the longer ones."""
    texts = {}
    for done, heading in enumerate(sorted(lists, key=lambda heading: _size(", ".join(lists[heading])))):
        texts[heading] = describe_list(heading, lists[heading], room // (len(lists) - done))
        room -= _size(texts[heading])
    return "".join(texts[heading] for heading in lists)


def describe_list(heading: str, names: Sequence[str], room: int) -> str:
    if not names:
        return ""
    start = f"\n\n{heading}: "
    fitting = _first_names(names, room - _size(f"{start}..."))
    return start + ", ".join(fitting if len(fitting) == len(names) else [*fitting, "..."])


def _first_names(names: Sequence[str], room: int) -> list[str]:
    sizes = accumulate(map(_size, names))
    return [name for name, _ in takewhile(lambda each: each[1] <= room, zip(names, sizes, strict=True))]


def _describe_skills(skills: Sequence[Skill[Tier]], room: int) -> str:
    """List the skills. As they grow in number, descriptions shrink, then go, and last some names go too."""
    for lines in _with_descriptions(skills, room):
        if _size(lines) <= room:
            return lines
    named = _first_names([skill.id for skill in skills], room - _size(_MORE.format(len(skills))))
    more = _MORE.format(len(skills) - len(named)) if len(named) < len(skills) else ""
    return f" {', '.join(named)}{more}"


def _with_descriptions(skills: Sequence[Skill[Tier]], room: int) -> Iterator[str]:
    """Yield ever shorter lists, starting with a generous one, since some descriptions are short anyway."""
    share = (room - _size("".join(f"\n- {skill.id}: " for skill in skills))) // max(len(skills), 1)
    if share < MIN_WIDTH:
        return
    descriptions = [escape_controls(skill.description) for skill in skills]
    abridger, width = Abridger(descriptions), min(MAX_WIDTH, 2 * share)
    pairs = [*zip(skills, descriptions, strict=True)]
    while width >= MIN_WIDTH:
        abridged = (abridger.abridge(skill.name, text, width) for skill, text in pairs)
        lines = "".join(f"\n- {skill.id}: {text}" for skill, text in zip(skills, abridged, strict=True))
        yield lines
        width = min(width - 1, width * room // _size(lines))


def _interleaved(skills: Sequence[Skill[Tier]]) -> list[Skill[Tier]]:
    """Take one skill from each source in turn, so that a huge package cannot crowd out the rest."""
    by_source: dict[str, list[Skill[Tier]]] = defaultdict(list)
    for skill in skills:
        by_source[skill.source.label].append(skill)
    return [skill for skill in chain(*zip_longest(*by_source.values())) if skill]


def _size(text: str) -> int:
    """Return the length as JSON, in which the text may travel. The two quotes pay for a separator."""
    return len(json.dumps(text))
