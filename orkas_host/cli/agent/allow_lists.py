"""The options that set an agent's allow-lists, and how those are shown."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import click

from orkas_host.base.folders import Folders
from orkas_host.operations.agent_limits import unmatched_patterns
from orkas_host.safety.permissions.allow_lists import AllowList, Patterns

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
        *(f"{pattern} matches nothing that is installed." for pattern in unmatched_patterns(folders, lists)),
    ]


def shown(patterns: Patterns) -> str:
    return "all" if patterns is None else ", ".join(patterns) or "none"


def _split(given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.strip() for each in given for name in each.split(",") if name.strip()))
