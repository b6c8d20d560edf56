"""`orkas agent`."""

import shlex
import shutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any, TypeVar

import click

from orkas_host.base.folders import Folders
from orkas_host.base.terminal import Report, format_table, prints_report
from orkas_host.cli.agent.allow_lists import describe_lists, format_patterns, with_allow_list_options
from orkas_host.cli.shared import completions
from orkas_host.groupchat.members import MAX_INSTRUCTIONS, Member, Members
from orkas_host.safety.permissions.allow_lists import AllowLists, Patterns

F = TypeVar("F", bound=Callable[..., Any])

_member = click.argument("name", shell_complete=completions.members)

_MEMBER_OPTIONS = (
    click.option("--instructions", metavar="TEXT", help="Its job, or - for stdin. Optional with --cli."),
    click.option("--description", metavar="TEXT", help="The tasks that the commander should give it."),
    click.option("--provider", metavar="NAME", help="Use this provider, and not the conversation's."),
    click.option("--model", help="Use this model, and not the provider's or the --cli agent's default."),
    click.option("--cli", metavar="AGENT", help="Run it as claude, codex, gemini or opencode."),
    click.argument("options", nargs=-1, type=click.UNPROCESSED, metavar="[-- OPTION...]"),
)


def _with_member_options(command: F) -> F:
    for decorate in reversed(_MEMBER_OPTIONS):
        command = decorate(command)
    return command


@click.group()
def agent() -> None:
    """Create agents of your own (members), and limit what any agent may use.

    \b
    Example: orkas agent new reviewer --instructions "Review changes for bugs."
    """


@agent.command()
@click.argument("name")
@click.option("--from", "subagent", metavar="SUBAGENT", help="Take its instructions and tools from a plugin.")
@_with_member_options
@with_allow_list_options
@prints_report
def new(name: str, subagent: str | None, lists: Mapping[str, Patterns], **given: Any) -> Report:
    """Create a member: an agent that you can address as @NAME in a chat.

    The built-in agent (the commander) can give it tasks too. It may use all skills, connectors and tools,
    unless you list some. Options after -- are passed to its --cli agent.

    \b
    Examples: orkas agent new reviewer --instructions "Review diffs for bugs." --tool '*_file*'
              orkas agent new explorer --from feature-dev:code-explorer
              orkas agent new coder --cli codex -- --sandbox workspace-write
    """
    from orkas_host.operations import member_changes  # Slow to import.

    folders, member = Folders.for_user(), Member(name)
    if subagent:
        member, tools = member_changes.from_subagent(folders, name, subagent)
        lists = {"tools": tools, **lists}
    member = member_changes.create(folders, replace(member, **_member_fields(given)), **lists)
    return _report(member, f"Made {member.name}.", f'To try it: orkas run "@{member.name} Hello"')


@agent.command()
@_member
@_with_member_options
@prints_report
def edit(name: str, **given: Any) -> Report:
    """Change a member, starting with its next turn. To change what it may use, see `orkas agent limit`.

    An empty value clears a setting, and a bare -- clears the options. A new --cli clears options and model.

    \b
    Example: orkas agent edit reviewer --instructions - < reviewer.md
    """
    from orkas_host.operations import member_changes  # Slow to import.

    if not (changes := _member_fields(given)):
        raise click.UsageError("Give what is to change, such as --instructions.")
    member = member_changes.edit(Folders.for_user(), name, **changes)
    return _report(member, f"Changed {member.name}.")


@agent.command()
@_member
@prints_report
def show(name: str) -> Report:
    """Show a member's instructions, model and allow-lists.

    \b
    Example: orkas agent show reviewer
    """
    from orkas_host.operations import member_changes  # Slow to import.

    member = member_changes.get(Folders.for_user(), name)
    report = _report(member)
    about = [f"Description: {member.description}"] if member.description else []
    return Report(report.fields, [*report.lines, *about, "Instructions:", *member.instructions.split("\n")])


@agent.command()
@_member
@prints_report
def remove(name: str) -> Report:
    """Remove a member, with its allow-lists and grants. Its conversations stay.

    \b
    Example: orkas agent remove reviewer
    """
    from orkas_host.memory.paths import MemoryPaths  # Slow to import.
    from orkas_host.operations import member_changes

    member, has_lost_rights = member_changes.remove(folders := Folders.for_user(), name)
    lines = [f"Removed {member.name}."]
    if not has_lost_rights:
        lines.append("Its allow-lists and grants stay, for the agent from outside that has its name.")
    if MemoryPaths(folders, member.name).folder.exists():
        lines.append(f"Its memory stays. To delete that: orkas memory erase --agent {member.name}")
    return Report({"name": member.name}, lines)


@agent.command("list")
@prints_report
def list_command() -> Report:
    """List the members, and the agents that are connected or have an allow-list.

    \b
    Example: orkas agent list
    """
    from orkas_host.operations import agent_connections  # Slow to import.

    lists = AllowLists(folders := Folders.for_user())
    members = {member.name.casefold(): member for member in Members(folders).all()}
    connected = {each.runs_as.casefold() for each in agent_connections.connections(folders) if not each.fault}
    entries, rows = [], []
    for key in sorted({*members, *connected, *lists.all()}):
        member, patterns = members.get(key), vars(lists.for_agent(key))
        name, runs_as = (member.name, member.cli or "engine") if member else (key, None)
        kinds = ([f"member ({runs_as})"] if member else []) + (["connected"] if key in connected else [])
        entries.append({"name": name, "member": runs_as, "connected": key in connected, **patterns})
        rows.append((name, ", ".join(kinds) or "-", *map(format_patterns, patterns.values())))
    heading = ("AGENT", "KIND", "SKILLS", "CONNECTORS", "TOOLS")
    nothing = ["No agents. See `orkas agent new --help` and `orkas connect --help`."]
    return Report({"agents": entries}, format_table([heading, *rows], cut=False) if rows else nothing)


@agent.command()
@_member
@with_allow_list_options
@prints_report
def limit(name: str, lists: Mapping[str, Patterns]) -> Report:
    """Limit an agent to the skills, connectors or tools that you list.

    The options may be repeated, and take patterns with * and ?. Each list replaces the previous one.

    \b
    Example: orkas agent limit codex --skill pdf --skill my-package --no-connectors
    """
    if not lists:
        raise click.UsageError("Give --skill, --connector or --tool, or a --no- form of one.")
    return _limit(name, **lists)


@agent.command()
@_member
@prints_report
def unlimit(name: str) -> Report:
    """Let an agent see all skills, connectors and tools again.

    \b
    Example: orkas agent unlimit codex
    """
    return _limit(name, skills=None, connectors=None, tools=None)


def _limit(name: str, **lists: Patterns) -> Report:
    from orkas_host.operations import agent_limits  # Slow to import.

    result = agent_limits.limit(folders := Folders.for_user(), name, **lists)
    lines = describe_lists(folders, result.agent, result.lists)
    lines += [f"Unlinked {link.path}." for link in result.removed_links]
    if not result.is_known_agent:
        lines.append("The name must be the one that `exec`, `run` or its bridge gets as --agent.")
    return Report({"name": result.agent, **vars(result.lists)}, lines)


def _member_fields(given: dict[str, Any]) -> dict[str, Any]:
    if given["options"] and "--" not in sys.argv:
        raise click.UsageError(f"{given['options'][0]!r} belongs to no option. Put a text in quotes.")
    if given["instructions"] == "-":
        given["instructions"] = sys.stdin.buffer.read(4 * MAX_INSTRUCTIONS + 8).decode("utf-8-sig", "replace")
    texts = {name: value for name, value in given.items() if isinstance(value, str)}
    texts = {name: value.replace("\r\n", "\n").replace("\r", "\n").strip() for name, value in texts.items()}
    options = given["options"] if any(given["options"]) else ()
    return texts | ({"options": options} if "--" in sys.argv else {})


def _report(member: Member, *around: str) -> Report:
    """Report on a member. The first of `around` opens the report, and the others close it."""
    lists = AllowLists(folders := Folders.for_user()).for_agent(member.name)
    lines = [*around[:1], *_how_it_runs(member), *describe_lists(folders, member.name, lists), *around[1:]]
    return Report({**asdict(member), **vars(lists)}, lines)


def _how_it_runs(member: Member) -> list[str]:
    model = f", with the model {member.model}" if member.model else ""
    if not member.cli:
        provider = member.provider or "the conversation's provider"
        return [f"{member.name} runs on the host's engine, through {provider}{model}."]
    return [
        f"{member.name} runs as: {shlex.join([member.cli, *member.options])}{model}",
        f"The commander can start it unasked, and only {member.cli}'s own settings hold its shell and files.",
        *([] if shutil.which(member.cli) else [f"{member.cli} is not on your PATH."]),
    ]
