"""`orkas memory`."""

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

import click

from orkas_host.base.atomic import write_atomically
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.settings import MEMORY
from orkas_host.base.terminal import Report, can_ask, confirm, format_table, prints_report
from orkas_host.base.text import one_line
from orkas_host.cli.shared.search_progress import search_with_progress
from orkas_host.memory.drafts import EditorDraft
from orkas_host.memory.notes import size_of
from orkas_host.operations import memory_files
from orkas_host.operations.memory_files import MemoryFile
from orkas_host.safety.permissions.runs import COMMANDER

_LOGS_NOTICE = "Conversations' logs keep the prompts that they had. `orkas conversation remove` deletes one."

_agent = click.option("--agent", metavar="NAME", help="Only this agent's memory, and your profile.")


@click.group()
def memory() -> None:
    """Manage what agents remember between conversations: notes, your profile, and learned skills.

    \b
    Example: orkas memory enable
    """


@memory.command()
@prints_report
def enable() -> Report:
    """Let agents keep notes and a profile of you, which then go to your provider with each request.

    \b
    Example: orkas memory enable
    """
    memory_files.set_enabled(Folders.for_user(), enabled=True)
    line = "Memory is on, from each agent's next turn. To see it: orkas memory show"
    return Report({"enabled": True}, [line])


@memory.command()
@prints_report
def disable() -> Report:
    """Stop saving memory, and sending it to models. What is already saved stays.

    \b
    Example: orkas memory disable
    """
    memory_files.set_enabled(Folders.for_user(), enabled=False)
    return Report({"enabled": False}, ["Memory is off. To delete what is kept: orkas memory erase"])


@memory.command()
@_agent
@prints_report
def show(agent: str | None) -> Report:
    """Show everything in the memory.

    \b
    Example: orkas memory show
    """
    parts = memory_files.stored(folders := Folders.for_user(), memory_files.resolve_agent(folders, agent))
    lines = [line for part in parts for line in (_heading(part), *_body(part), "")] or ["Nothing is kept."]
    if not (is_on := MEMORY.read(folders)):
        lines.append("Memory is off. To turn it on: orkas memory enable")
    return Report({"enabled": is_on, "parts": [*map(_fields, parts)]}, lines)


@memory.command()
@click.argument("part", required=False)
@click.option("--agent", metavar="NAME", help="Whose memory to edit. The default is commander.")
@click.option("--stdin", "is_piped", is_flag=True, help="Take the new text from stdin.")
@prints_report
def edit(part: str | None, agent: str | None, is_piped: bool) -> Report:
    """Open a PART that `show` lists in your editor: by default your profile or, with --agent, its notes.

    \b
    Examples: orkas memory edit
              orkas memory edit skills/release-notes --agent writer
    """
    owner = memory_files.resolve_agent(folders := Folders.for_user(), agent) or COMMANDER
    parts = {part.name: part for part in memory_files.list_files(folders, owner)}
    if (name := part or ("notes" if agent else "profile")) not in parts:
        raise OrkasError("unknown_part", f"{owner} has no part {name!r}. There are: {', '.join(parts)}.")
    if not (is_piped or can_ask() or os.environ.get("VISUAL") or os.environ.get("EDITOR")):
        raise click.UsageError("There is no terminal for an editor. Pipe the text in, with --stdin.")
    most_bytes = 4 * memory_files.MAX_CHARACTERS + 8
    text = sys.stdin.buffer.read(most_bytes).decode("utf-8-sig", "replace") if is_piped else None
    if text is not None and not text.strip():
        raise click.UsageError("Nothing was piped in. `orkas memory erase` deletes.")
    if text is None and EditorDraft(parts[name].file).file.exists():
        click.echo("Reopening the text that was not saved.", err=True)
    is_changed = memory_files.edit(folders, parts[name], text, before=parts[name].text)
    lines = ["Saved." if is_changed else "Nothing has changed.", *_disabled_notice(folders, parts[name])]
    return Report({**_fields(parts[name]), "changed": is_changed}, lines)


@memory.command()
@click.argument("query", nargs=-1, required=True)
@_agent
@click.option("--limit", type=click.IntRange(1, 1000), default=10, show_default=True, help="Most to show.")
@prints_report
def search(query: tuple[str, ...], agent: str | None, limit: int) -> Report:
    """Search the memory, including its older entries. The best matches come first.

    \b
    Example: orkas memory search British English
    """
    agent = memory_files.resolve_agent(folders := Folders.for_user(), agent)
    with search_with_progress(folders) as options:
        hits = memory_files.search(folders, agent, " ".join(query), limit, options)
    results = [{"agent": part.agent, "part": part.name, "text": text} for part, text in hits]
    rows = [(part.title, text) for part, text in hits]
    return Report({"results": results}, format_table(rows, cut=False) or ["Nothing matches."])


@memory.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@prints_report
def export(file: Path | None) -> Report:
    """Export the memory as JSON, with the changes that reflection has made, to FILE or stdout.

    \b
    Example: orkas memory export memory.json
    """
    folders = Folders.for_user()
    changes = [{"agent": agent, **asdict(change)} for agent, change in memory_files.learned_changes(folders)]
    fields = {"format": 1, "parts": [*map(_fields, memory_files.stored(folders))], "changes": changes}
    if file is None or file == Path("-"):
        return Report(fields, json.dumps(fields, indent=1).split("\n"))
    if os.path.lexists(file):
        raise OrkasError("name_taken", f"{file} is there already. Give another name.")
    if not file.parent.is_dir():
        raise OrkasError("no_folder", f"There is no folder {file.parent}. Make it, or give another name.")
    write_atomically(file, json.dumps(fields, indent=1) + "\n")
    return Report({"path": file}, [f"Wrote {file}."])


@memory.command()
@click.option("--agent", metavar="NAME", help="Only this agent's memory and private skills.")
@click.option("--profile", "is_profile", is_flag=True, help="Only your profile.")
@click.option("--matching", metavar="TEXT", help="Only the lines that have this text.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@prints_report
def erase(agent: str | None, is_profile: bool, matching: str | None, yes: bool) -> Report:
    """Permanently delete all memory, or the part that the options select.

    \b
    Example: orkas memory erase --matching "Elm Street"
    """
    if agent and is_profile:
        raise click.UsageError("Give --agent or --profile, not both.")
    for option, value in (("--agent", agent), ("--matching", matching)):
        if value is not None and not value.strip():
            raise click.UsageError(f"{option} is empty, so nothing was erased.")
    agent = memory_files.resolve_agent(folders := Folders.for_user(), agent)
    if matching:
        return _erase_text(folders, matching, agent, everything=not (agent or is_profile), yes=yes)
    what = "your profile" if is_profile else "all memory"
    if agent:
        what = f"all that {agent} has kept and learned"
    confirm(f"Erase {what}?", yes=yes)
    memory_files.erase(folders, agent, everything=not (agent or is_profile))
    return Report({"erased": what}, [f"Erased {what}.", _LOGS_NOTICE])


def _erase_text(folders: Folders, text: str, agent: str | None, *, everything: bool, yes: bool) -> Report:
    if found := memory_files.find_text(folders, text, agent, everything=everything):
        click.echo("\n".join(one_line(line) for each in found for line in each.preview), err=True)
        confirm("Erase these?", yes=yes)
    erased = memory_files.erase_text(folders, text, agent, everything=everything)
    done = [each.summary for each in erased]
    fields = {"erased": sum(each.lines for each in erased), "done": done}
    return Report(fields, [*done, _LOGS_NOTICE] if done else ["Nothing has that text."])


def _disabled_notice(folders: Folders, part: MemoryFile) -> list[str]:
    feature, command = ("Self-evolution", "reflect") if part.is_learned else ("Memory", "memory")
    notice = f"{feature} is off, so no agent sees this. To turn it on: orkas {command} enable"
    return [] if part.is_on(folders) else [notice]


def _fields(part: MemoryFile) -> dict[str, object]:
    file = str(part.file)
    return {"agent": part.agent, "part": part.name, "path": file, "cap": part.cap, "text": part.text}


def _heading(part: MemoryFile) -> str:
    size = f" ({size_of(part.text.splitlines()):,} of {part.cap:,} characters)" if part.cap else ""
    return f"{part.title}{size}"


def _body(part: MemoryFile) -> list[str]:
    lines = [f"  {line}" for line in part.text.strip("\n").split("\n")]
    return [*lines, *(f"  Fails the screen, {fault}." for fault in part.faults)]
