"""`orkas memory`."""

import json
import os
import sys
from dataclasses import asdict, replace
from pathlib import Path

import click

from orkas_host.app import remembering
from orkas_host.app.membership import known_name
from orkas_host.app.remembering import Part
from orkas_host.base.atomic import write_atomically
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.settings import EVOLUTION, MEMORY, write_setting
from orkas_host.base.terminal import Report, can_ask, confirm, reports, table
from orkas_host.base.text import count, one_line
from orkas_host.cli.searches import means_of_user
from orkas_host.evolution.changes import History
from orkas_host.memory import searching
from orkas_host.memory.books import size_of
from orkas_host.memory.places import Mind, minds
from orkas_host.safety.callers import require_user
from orkas_host.safety.runs import COMMANDER, any_agent_name

_IN_LOGS = "Conversations' logs keep the prompts that they had. `orkas conversation remove` deletes one."

_agent = click.option("--agent", metavar="NAME", help="Only this agent's, beside your profile.")


@click.group()
def memory() -> None:
    """What agents keep between conversations: their notes, your profile, and what they have learned."""


@memory.command()
@reports
def enable() -> Report:
    """Let agents keep notes and a profile of you, which then go to your provider with each request."""
    write_setting(_folders(), MEMORY.key, "true")
    return Report(
        {"enabled": True}, ["Memory is on, from each agent's next turn. To see it: orkas memory show"]
    )


@memory.command()
@reports
def disable() -> Report:
    """Have nothing more kept or sent. What is there stays."""
    write_setting(_folders(), MEMORY.key, "false")
    return Report({"enabled": False}, ["Memory is off. To delete what is kept: orkas memory erase"])


@memory.command()
@_agent
@reports
def show(agent: str | None) -> Report:
    """Show all that is kept."""
    parts = remembering.stored(folders := _folders(), _named(folders, agent))
    lines = [line for part in parts for line in (_heading(part), *_body(part), "")] or ["Nothing is kept."]
    is_on = MEMORY.read(folders)
    lines += ["Memory is off. To turn it on: orkas memory enable"] * (not is_on)
    return Report({"enabled": is_on, "parts": [*map(_fields, parts)]}, lines)


@memory.command()
@click.argument("part", required=False)
@click.option("--agent", metavar="NAME", help="Whose. The default is commander.")
@click.option("--stdin", "is_piped", is_flag=True, help="Take the new text from stdin.")
@reports
def edit(part: str | None, agent: str | None, is_piped: bool) -> Report:
    """Edit a part that `show` names, in your editor. The default is your profile or, with --agent, its notes.

    \b
    Examples: orkas memory edit
              orkas memory edit skills/release-notes --agent writer
    """
    owner = _named(folders := _folders(), agent) or COMMANDER
    parts = {each.name: each for whose in (None, owner) for each in remembering.parts_of(folders, whose)}
    if (name := part or ("notes" if agent else "profile")) not in parts:
        raise OrkasError("unknown_part", f"{owner} has no part {name!r}. There are: {', '.join(parts)}.")
    if not (is_piped or can_ask() or os.environ.get("VISUAL") or os.environ.get("EDITOR")):
        raise click.UsageError("There is no terminal for an editor. Pipe the text in, with --stdin.")
    text = (
        sys.stdin.buffer.read(4 * remembering.MAX_CHARACTERS + 8).decode("utf-8-sig", "replace")
        if is_piped
        else None
    )
    if text is not None and not text.strip():
        raise click.UsageError("Nothing was piped in. `orkas memory erase` deletes.")
    is_changed = remembering.edit(folders, parts[name], os.environ, text)
    return Report(
        {**_fields(parts[name]), "changed": is_changed}, ["Saved." if is_changed else "Nothing has changed."]
    )


@memory.command()
@click.argument("query", nargs=-1, required=True)
@_agent
@click.option(
    "--limit", type=click.IntRange(1, 1000), default=10, show_default=True, help="The most to show."
)
@reports
def search(query: tuple[str, ...], agent: str | None, limit: int) -> Report:
    """Search it, with the older entries, best first."""
    folders = _folders()
    parts = {str(each.file): each for each in remembering.stored(folders, _named(folders, agent))}
    with means_of_user(folders) as means:
        usable = means if MEMORY.read(folders) or EVOLUTION.read(folders) else replace(means, embedder=None)
        hits = searching.search(folders, [*map(Path, parts)], " ".join(query), limit, usable)
    results = [
        {"agent": parts[hit.source].agent, "part": parts[hit.source].name, "text": hit.text} for hit in hits
    ]
    rows = [(_title(parts[hit.source]), hit.text) for hit in hits]
    return Report({"results": results}, table(rows, cut=False) or ["Nothing matches."])


@memory.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@reports
def export(file: Path | None) -> Report:
    """Write all of it as JSON, with the changes that reflection has made, to FILE or stdout."""
    folders = _folders()
    changes = [
        {"agent": mind.agent, **asdict(each)} for mind in minds(folders) for each in History(mind).all()
    ]
    fields = {"format": 1, "parts": [*map(_fields, remembering.stored(folders))], "changes": changes}
    if file is None:
        return Report(fields, json.dumps(fields, indent=1).split("\n"))
    if os.path.lexists(file):
        raise OrkasError("name_taken", f"{file} is there already. Give another name.")
    write_atomically(file, json.dumps(fields, indent=1) + "\n")
    return Report({"path": file}, [f"Wrote {file}."])


@memory.command()
@click.option("--agent", metavar="NAME", help="Only this agent's, with its private skills.")
@click.option("--profile", "is_profile", is_flag=True, help="Only your profile.")
@click.option("--matching", metavar="TEXT", help="Only the lines that have this text.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@reports
def erase(agent: str | None, is_profile: bool, matching: str | None, yes: bool) -> Report:
    """Delete all of it for good, or a part.

    \b
    Example: orkas memory erase --matching "Elm Street"
    """
    if (agent and is_profile) or "" in (agent, matching and matching.strip()):
        raise click.UsageError("Give --agent or --profile, not both, and no empty value.")
    agent = _named(folders := _folders(), agent)
    if matching:
        parts = [
            each
            for each in remembering.stored(folders, agent)
            if not (is_profile or agent) or each.agent == agent
        ]
        if found := remembering.entries_with(matching, parts):
            click.echo("\n".join(one_line(f"{_title(part)}: {line}") for part, line in found), err=True)
            confirm(f"Erase {count(len(found), 'line')}?", yes=yes)
            remembering.erase_entries(folders, found, matching)
        return Report(
            {"erased": len(found)}, [f"Erased {count(len(found), 'line')}.", *[_IN_LOGS] * bool(found)]
        )
    what = (
        f"all that {agent} has kept and learned" if agent else "your profile" if is_profile else "all memory"
    )
    confirm(f"Erase {what}?", yes=yes)
    remembering.erase(folders, agent, everything=not (agent or is_profile))
    return Report({"erased": what}, [f"Erased {what}.", _IN_LOGS])


def _folders() -> Folders:
    require_user(folders := Folders.of_user(), "use the memory")
    return folders


def _named(folders: Folders, agent: str | None) -> str | None:
    """One that was removed may still have a memory."""
    if agent is None:
        return None
    return (
        agent if Mind(folders, any_agent_name(agent)).folder.exists() else known_name(folders, agent)
    ).casefold()


def _fields(part: Part) -> dict[str, object]:
    return {
        "agent": part.agent,
        "part": part.name,
        "path": str(part.file),
        "cap": part.cap,
        "text": part.text,
    }


def _title(part: Part) -> str:
    return f"{part.name} of {part.agent}" if part.agent else part.name


def _heading(part: Part) -> str:
    size = f" ({size_of(part.text.splitlines()):,} of {part.cap:,} characters)" if part.cap else ""
    return f"{_title(part)}{size}"


def _body(part: Part) -> list[str]:
    lines = [f"  {line}" for line in part.text.strip("\n").split("\n")]
    return [*lines, *(f"  Fails the screen, {each}." for each in part.faults)]
