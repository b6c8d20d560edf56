"""`orkas skill link` and `unlink`."""

import os
from collections.abc import Sequence
from contextlib import suppress

import click

from orkas_host.base.folders import Folders
from orkas_host.base.terminal import Report, format_table, prints_report
from orkas_host.cli.shared import completions
from orkas_host.operations import skill_links
from orkas_host.packages.links import SkillLink, SkillLinks

_agents = click.option("--agent", "agents", multiple=True, help="Only for this agent. May be repeated.")


@click.command()
@click.argument("names", nargs=-1, metavar="[SKILL]...", shell_complete=completions.skills)
@_agents
@prints_report
def link(names: tuple[str, ...], agents: tuple[str, ...]) -> Report:
    """Link skills into agents' own skill folders, so that agents pick them up automatically.

    Without SKILL, list the links. A link works only for a connected agent (see `orkas connect`). It follows
    its package's updates, and is removed with that package.

    \b
    Example: orkas skill link pdf --agent claude
    """
    folders = Folders.for_user()
    if names:
        made = skill_links.link(folders, names, agents)
        return _report(folders, made, [f"Linked {link.name} for {link.agent}: {link.path}" for link in made])
    with suppress(OSError):  # They can be listed where they cannot be changed.
        SkillLinks(folders).refresh()
    links = [link for link in SkillLinks(folders).all() if not agents or link.agent in agents]
    rows = [(link.agent, f"{link.shelf}:{link.name}", _state(link), link.path) for link in links]
    lines = format_table([("AGENT", "SKILL", "STATE", "PATH"), *rows], cut=False) if rows else ["No links."]
    return _report(folders, links, lines)


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="SKILL...", shell_complete=completions.skills)
@_agents
@prints_report
def unlink(names: tuple[str, ...], agents: tuple[str, ...]) -> Report:
    """Remove skills' links from agents' folders. The skills stay installed.

    \b
    Example: orkas skill unlink pdf
    """
    gone = skill_links.unlink(Folders.for_user(), names, agents)
    lines = [f"Unlinked {link.name} for {link.agent}." for link in gone]
    return Report({"links": [*map(_fields, gone)]}, lines)


def _report(folders: Folders, links: Sequence[SkillLink], lines: Sequence[str]) -> Report:
    unconnected = skill_links.unconnected(folders, links)
    warnings = [
        f"{agent} is not connected to the bridge, which its links lead to. Next: orkas connect {agent}"
        for agent in unconnected
    ]
    fields = {"links": [*map(_fields, links)], "unconnected": unconnected, "warning": " ".join(warnings)}
    return Report(fields, [*lines, *warnings])


def _fields(link: SkillLink) -> dict[str, str]:
    skill = f"{link.shelf}:{link.name}"
    return {"agent": link.agent, "skill": skill, "path": link.path, "state": _state(link)}


def _state(link: SkillLink) -> str:
    return "replaced" if link.is_taken else "linked" if os.path.exists(link.file) else "absent"
