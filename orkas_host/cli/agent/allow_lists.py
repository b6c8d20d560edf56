"""The options that set an agent's allow-lists, and how those are shown."""

import functools
import os
from collections.abc import Callable
from typing import Any, TypeVar

import click

from orkas_host.base.folders import Folders
from orkas_host.connectors.store import Connectors, names_for
from orkas_host.engine.tools import PLUGINS_MARK
from orkas_host.packages.library import Library
from orkas_host.packages.skill_filter import command_names, names_of
from orkas_host.safety.permissions.allow_lists import AllowList, Patterns, admits
from orkas_host.safety.vault.store import Vault
from orkas_host.tools.signatures import ALL_SIGNATURES

R = TypeVar("R")

_KINDS = {
    "skill": "A skill, a command or a whole package.",
    "connector": "A connector.",
    "tool": "One of the host's tools, such as read_file or bash.",
}


def with_lists(command: Callable[..., R]) -> Callable[..., R]:
    """Gives the command the `lists` that are given, in the place of these options."""

    @functools.wraps(command)
    def wrapped(**given: Any) -> R:
        lists = {}
        for kind in _KINDS:
            some, none = given.pop(kind), given.pop(f"no_{kind}s")
            if some and none:
                raise click.UsageError(f"Give --{kind} or --no-{kind}s, not both.")
            if some or none:
                lists[f"{kind}s"] = _split(some)
        return command(lists=lists, **given)

    decorated: Callable[..., R] = wrapped
    for kind, about in reversed(_KINDS.items()):
        decorated = click.option(f"--no-{kind}s", is_flag=True, help="None at all.")(decorated)
        decorated = click.option(f"--{kind}", multiple=True, metavar="NAME", help=about)(decorated)
    return decorated


def lines_on(folders: Folders, name: str, lists: AllowList) -> list[str]:
    return [
        f"{name} may use these skills: {shown(lists.skills)}",
        f"And these connectors: {shown(lists.connectors)}",
        f"And these tools: {shown(lists.tools)}",
        *(f"{pattern} matches nothing that is installed." for pattern in _idle(folders, lists)),
    ]


def shown(patterns: Patterns) -> str:
    return "all" if patterns is None else ", ".join(patterns) or "none"


def _idle(folders: Folders, lists: AllowList) -> list[str]:
    skills = Library(folders, {}).for_agents()
    of_skills = [name for skill in skills.everything for name in names_of(skill)]
    of_skills += [
        name for shelf in skills.shelves for names in command_names(shelf).values() for name in names
    ]
    of_connectors = [
        name for each in Connectors(folders, Vault(folders, os.environ)).all() for name in names_for(each.id)
    ]
    of_tools = [each.name for each in ALL_SIGNATURES]
    of_tools += [each for each in lists.tools or () if PLUGINS_MARK in each]  # Only a turn knows those.
    pairs = ((lists.skills, of_skills), (lists.connectors, of_connectors), (lists.tools, of_tools))
    return [
        pattern for patterns, names in pairs for pattern in patterns or () if not admits((pattern,), names)
    ]


def _split(given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.strip() for each in given for name in each.split(",") if name.strip()))
