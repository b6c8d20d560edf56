"""`orkas agent`."""

import os

import click

from orkas_host.app import connecting, linking
from orkas_host.app.library import Library
from orkas_host.base.folders import Folders
from orkas_host.base.terminal import Report, reports, table
from orkas_host.connectors.store import Connectors, names_for
from orkas_host.external_agents.known import AGENTS, usual_name
from orkas_host.safety.allow_lists import AllowList, AllowLists, Patterns, admits
from orkas_host.safety.runs import COMMANDER
from orkas_host.safety.vault.store import Vault
from orkas_host.tools.allowed import command_names, names_of


@click.group()
def agent() -> None:
    """Your agents, and what each may use."""


@agent.command("list")
@reports
def list_command() -> Report:
    """List the agents that are connected, or have an allow-list."""
    lists = AllowLists(folders := Folders.of_user())
    connected = {each.runs_as.casefold() for each in connecting.connections(folders) if not each.fault}
    names = sorted({*connected, *lists.all()})
    rows = [
        (name, "yes" if name in connected else "no", *map(_shown, vars(lists.of(name)).values()))
        for name in names
    ]
    return Report(
        {
            "agents": [
                {"name": name, "connected": name in connected, **vars(lists.of(name))} for name in names
            ]
        },
        table([("AGENT", "CONNECTED", "SKILLS", "CONNECTORS"), *rows], cut=False)
        if rows
        else ["No agents. See `orkas connect --help`."],
    )


@agent.command()
@click.argument("name")
@click.option(
    "--skill", "skills", multiple=True, metavar="NAME", help="A skill, a command or a whole package."
)
@click.option("--connector", "connectors", multiple=True, metavar="NAME", help="A connector.")
@click.option("--no-skills", is_flag=True, help="No skill or command at all.")
@click.option("--no-connectors", is_flag=True, help="No connector at all.")
@reports
def limit(
    name: str, skills: tuple[str, ...], connectors: tuple[str, ...], no_skills: bool, no_connectors: bool
) -> Report:
    """Let an agent see and use only these. Each list that you give replaces its earlier one.

    The options may be repeated, and take patterns with * and ?.

    \b
    Example: orkas agent limit codex --skill pdf --skill my-package --no-connectors
    """
    given = {"skills": (skills, no_skills), "connectors": (connectors, no_connectors)}
    lists = {kind: _split(some) for kind, (some, none) in given.items() if some or none}
    if not lists or any(map(all, given.values())):
        raise click.UsageError("Give --skill or --no-skills, --connector or --no-connectors, or one of each.")
    return _changed(name, **lists)


@agent.command()
@click.argument("name")
@reports
def unlimit(name: str) -> Report:
    """Let an agent see all skills and connectors again."""
    return _changed(name, skills=None, connectors=None)


def _changed(name: str, **lists: Patterns) -> Report:
    in_use = {each.runs_as.casefold() for each in connecting.connections(Folders.of_user())}
    name = name if name.casefold() in in_use else usual_name(name)
    new, unlinked = linking.limit(folders := Folders.of_user(), name, **lists)
    lines = [
        f"{name} may use these skills: {_shown(new.skills)}",
        f"And these connectors: {_shown(new.connectors)}",
    ]
    lines += [f"{pattern} matches nothing that is installed." for pattern in _idle(folders, new)]
    lines += [f"Unlinked {each.path}." for each in unlinked]
    lines += ["The name must be the one that `exec`, `run` or its bridge gets as --agent."] * (
        name.casefold() not in (*AGENTS, COMMANDER)
    )
    return Report({"name": name, **vars(new)}, lines)


def _idle(folders: Folders, lists: AllowList) -> list[str]:
    skills = Library(folders, {}).for_agents()
    of_skills = [name for skill in skills.everything for name in names_of(skill)]
    of_skills += [
        name for shelf in skills.shelves for names in command_names(shelf).values() for name in names
    ]
    of_connectors = [
        name for each in Connectors(folders, Vault(folders, os.environ)).all() for name in names_for(each.id)
    ]
    pairs = ((lists.skills, of_skills), (lists.connectors, of_connectors))
    return [
        pattern for patterns, names in pairs for pattern in patterns or () if not admits((pattern,), names)
    ]


def _split(given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.strip() for each in given for name in each.split(",") if name.strip()))


def _shown(patterns: Patterns) -> str:
    return "all" if patterns is None else ", ".join(patterns) or "none"
