"""The options that set an agent's allow-lists, and how those are shown."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import click

from orkas_host.base.folders import Folders
from orkas_host.safety.permissions.allow_lists import AllowList, Patterns

R = TypeVar("R")

_KINDS = {
    "skill": "Allow this skill, command or whole package.",
    "connector": "Allow this connector.",
    "tool": "Allow this built-in tool, such as read_file or bash.",
}


def with_allow_list_options(command: Callable[..., R]) -> Callable[..., R]:
    """Add the allow-list options to a command, which receives their values as one `lists` argument."""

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
        decorated = click.option(f"--no-{kind}s", is_flag=True, help=f"Allow no {kind}s at all.")(decorated)
        decorated = click.option(f"--{kind}", multiple=True, metavar="NAME", help=about)(decorated)
    return decorated


def describe_lists(folders: Folders, name: str, lists: AllowList) -> list[str]:
    from orkas_host.operations.agent_limits import unmatched_patterns  # Slow to import.

    return [
        f"{name} may use these skills: {format_patterns(lists.skills)}",
        f"And these connectors: {format_patterns(lists.connectors)}",
        f"And these tools: {format_patterns(lists.tools)}",
        *(f"{pattern} matches nothing that is installed." for pattern in unmatched_patterns(folders, lists)),
    ]


def format_patterns(patterns: Patterns) -> str:
    return "all" if patterns is None else ", ".join(patterns) or "none"


def _split(given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.strip() for each in given for name in each.split(",") if name.strip()))
