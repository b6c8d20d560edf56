"""`orkas agent`."""

import shlex
import shutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, TypeVar

import click

from orkas_host.base.folders import Folders
from orkas_host.base.terminal import Report, reports, table
from orkas_host.cli.agent.allow_lists import lines_on, shown, with_lists
from orkas_host.cli.shared import completions
from orkas_host.groupchat.members import MAX_INSTRUCTIONS, Member, Members
from orkas_host.memory.paths import MemoryPaths
from orkas_host.operations import agent_connections, agent_limits, member_changes
from orkas_host.safety.permissions.allow_lists import AllowLists, Patterns

F = TypeVar("F", bound=Callable[..., Any])

_member = click.argument("name", shell_complete=completions.members)

_OF_A_MEMBER = (
    click.option("--instructions", metavar="TEXT", help="Its job. Needed without --cli. `-` reads stdin."),
    click.option("--description", metavar="TEXT", help="For the commander to choose it by."),
    click.option("--provider", metavar="NAME", help="In the place of the conversation's."),
    click.option("--model", help="In the place of the provider's or the external agent's own."),
    click.option("--cli", metavar="AGENT", help="Run it as claude, codex, gemini or opencode."),
    click.argument("options", nargs=-1, type=click.UNPROCESSED, metavar="[-- OPTION...]"),
)


def _describing_a_member(command: F) -> F:
    for decorate in reversed(_OF_A_MEMBER):
        command = decorate(command)
    return command


@click.group()
def agent() -> None:
    """Your agents, and what each may use.

    \b
    Example: orkas agent new reviewer --instructions "Review changes for bugs."
    """


@agent.command()
@click.argument("name")
@_describing_a_member
@with_lists
@reports
def new(name: str, lists: Mapping[str, Patterns], **given: Any) -> Report:
    """Make a member, which the commander can put to work and you can address as @NAME.

    It may use all skills, connectors and tools, unless you list some. Options after -- go to its --cli.

    \b
    Examples: orkas agent new reviewer --instructions "Review diffs for bugs." --tool '*_file*'
              orkas agent new coder --cli codex -- --sandbox workspace-write
    """
    member = member_changes.create(Folders.of_user(), Member(name, **_as_given(given)), **lists)
    return _report_on(member, f"Made {member.name}.", f'To try it: orkas run "@{member.name} Hello"')


@agent.command()
@_member
@_describing_a_member
@reports
def edit(name: str, **given: Any) -> Report:
    """Change a member, from its next turn. `orkas agent limit` changes its allow-lists.

    An empty value removes a setting, and a bare -- the options. Another --cli drops those and the model.

    \b
    Example: orkas agent edit reviewer --instructions - < reviewer.md
    """
    if not (changes := _as_given(given)):
        raise click.UsageError("Give what is to change, such as --instructions.")
    member = member_changes.edit(Folders.of_user(), name, **changes)
    return _report_on(member, f"Changed {member.name}.")


@agent.command()
@_member
@reports
def show(name: str) -> Report:
    """Show a member.

    \b
    Example: orkas agent show reviewer
    """
    member = member_changes.get(Folders.of_user(), name)
    report = _report_on(member)
    about = [f"Description: {member.description}"] * bool(member.description)
    return Report(report.fields, [*report.lines, *about, "Instructions:", *member.instructions.split("\n")])


@agent.command()
@_member
@reports
def remove(name: str) -> Report:
    """Remove a member, with its allow-lists and grants. Its conversations stay.

    \b
    Example: orkas agent remove reviewer
    """
    member, is_whole = member_changes.remove(Folders.of_user(), name)
    kept = ["Its allow-lists and grants stay, for the agent from outside that has its name."] * (not is_whole)
    erasing = f"Its memory stays. To delete that: orkas memory erase --agent {member.name}"
    kept += [erasing] * MemoryPaths(Folders.of_user(), member.name).folder.exists()
    return Report({"name": member.name}, [f"Removed {member.name}.", *kept])


@agent.command("list")
@reports
def list_command() -> Report:
    """List the members, and the agents that are connected or have an allow-list.

    \b
    Example: orkas agent list
    """
    lists = AllowLists(folders := Folders.of_user())
    members = {each.name.casefold(): each for each in Members(folders).all()}
    connected = {each.runs_as.casefold() for each in agent_connections.connections(folders) if not each.fault}
    entries, rows = [], []
    for key in sorted({*members, *connected, *lists.all()}):
        member, own = members.get(key), vars(lists.of(key))
        name, runs_as = (member.name, member.cli or "engine") if member else (key, None)
        kinds = [f"member ({runs_as})"] * bool(member) + ["connected"] * (key in connected)
        entries.append({"name": name, "member": runs_as, "connected": key in connected, **own})
        rows.append((name, ", ".join(kinds) or "-", *map(shown, own.values())))
    heading = ("AGENT", "IS", "SKILLS", "CONNECTORS", "TOOLS")
    nothing = ["No agents. See `orkas agent new --help` and `orkas connect --help`."]
    return Report({"agents": entries}, table([heading, *rows], cut=False) if rows else nothing)


@agent.command()
@_member
@with_lists
@reports
def limit(name: str, lists: Mapping[str, Patterns]) -> Report:
    """Let an agent see and use only these. Each list that you give replaces its earlier one.

    The options may be repeated, and take patterns with * and ?.

    \b
    Example: orkas agent limit codex --skill pdf --skill my-package --no-connectors
    """
    if not lists:
        raise click.UsageError("Give --skill, --connector or --tool, or a --no- form of one.")
    return _limited(name, **lists)


@agent.command()
@_member
@reports
def unlimit(name: str) -> Report:
    """Let an agent see all skills, connectors and tools again.

    \b
    Example: orkas agent unlimit codex
    """
    return _limited(name, skills=None, connectors=None, tools=None)


def _limited(name: str, **lists: Patterns) -> Report:
    result = agent_limits.limit(folders := Folders.of_user(), name, **lists)
    lines = lines_on(folders, result.agent, result.lists)
    lines += [f"Unlinked {link.path}." for link in result.removed_links]
    if not result.is_known_agent:
        lines.append("The name must be the one that `exec`, `run` or its bridge gets as --agent.")
    return Report({"name": result.agent, **vars(result.lists)}, lines)


def _as_given(given: dict[str, Any]) -> dict[str, Any]:
    if given["options"] and "--" not in sys.argv:
        raise click.UsageError(f"{given['options'][0]!r} belongs to no option. Put a text in quotes.")
    if given["instructions"] == "-":
        given["instructions"] = sys.stdin.buffer.read(4 * MAX_INSTRUCTIONS + 8).decode("utf-8-sig", "replace")
    texts = {name: value for name, value in given.items() if isinstance(value, str)}
    texts = {name: value.replace("\r\n", "\n").replace("\r", "\n").strip() for name, value in texts.items()}
    options = given["options"] if any(given["options"]) else ()
    return texts | ({"options": options} if "--" in sys.argv else {})


def _report_on(member: Member, *around: str) -> Report:
    """`around` is a line for the start, and then those for the end."""
    lists = AllowLists(folders := Folders.of_user()).of(member.name)
    lines = [*around[:1], *_how_it_runs(member), *lines_on(folders, member.name, lists), *around[1:]]
    return Report({**asdict(member), **vars(lists)}, lines)


def _how_it_runs(member: Member) -> list[str]:
    model = f", with the model {member.model}" * bool(member.model)
    if not member.cli:
        provider = member.provider or "the conversation's provider"
        return [f"{member.name} runs on the host's engine, through {provider}{model}."]
    return [
        f"{member.name} runs as: {shlex.join([member.cli, *member.options])}{model}",
        f"The commander can start it unasked, and only {member.cli}'s own settings hold its shell and files.",
        *[f"{member.cli} is not on your PATH."] * (not shutil.which(member.cli)),
    ]
