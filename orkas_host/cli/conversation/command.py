"""`orkas conversation`."""

import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict

import click

from orkas_host.base.folders import Folders
from orkas_host.base.terminal import Report, format_table, print_report, prints_report
from orkas_host.base.text import escape_controls
from orkas_host.cli.shared import completions
from orkas_host.conversations.log import event_to_fields
from orkas_host.conversations.store import ConversationSummary
from orkas_host.engine.events import Asked, Began, Event, Finished, Logged, Replied, Told, Used
from orkas_host.operations.conversations import ConversationClient, open_store
from orkas_host.rendering.events import EventRenderer, actor_label, call_title

_id = click.argument("id", shell_complete=completions.conversations)


@click.group()
def conversation() -> None:
    """Manage the conversations of `orkas run` and `orkas chat`. An ID can be shortened to its start.

    \b
    Example: orkas conversation list
    """


@conversation.command("list")
@prints_report
def list_command() -> Report:
    """List the conversations, most recently changed first.

    \b
    Example: orkas conversation list
    """
    summaries, problems = open_store(Folders.for_user()).summaries()
    rows = [("ID", "CHANGED", "AGENT", "STATUS", "IN", "TITLE")]
    for summary in summaries:
        changed = time.strftime("%F %R", time.localtime(summary.changed_at))
        folder = summary.on or os.path.basename(summary.workspace)
        rows.append((summary.id, changed, summary.agent, summary.status, folder, summary.title))
    lines = format_table(rows) if summaries else ["No conversations."]
    fields = {"conversations": [*map(asdict, summaries)], "problems": problems}
    return Report(fields, [*lines, *(f"Problem: {problem}" for problem in problems)])


@conversation.command()
@_id
@click.option("--follow", "-f", is_flag=True, help="Keep showing new events, until Ctrl-C.")
@click.option("--full", is_flag=True, help="Show each tool's whole result.")
@click.option("--all", "with_hidden", is_flag=True, help="Also show what unnamed sub-agents have done.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object (per event, with --follow).")
def show(id: str, follow: bool, full: bool, with_hidden: bool, as_json: bool) -> None:
    """Replay a conversation from its log.

    \b
    Example: orkas conversation show 3f9c --follow
    """
    store, renderer = open_store(Folders.for_user()), EventRenderer(is_full=full, with_hidden=with_hidden)
    summary, transcript = store.summary(id := store.find(id)), _TranscriptPrinter(renderer)

    def on_event(event: Event) -> None:
        if renderer.apply(event):
            click.echo(json.dumps(event_to_fields(event))) if as_json else transcript.show(event)

    if follow:
        with suppress(KeyboardInterrupt):
            ConversationClient(Folders.for_user(), id).follow(0, on_event)
    elif as_json:
        print_report(Report(_fields(summary, [*store.events(id)], with_hidden), ()), as_json)
    else:
        click.echo(
            escape_controls(f"Conversation {id} of {summary.agent}, in {summary.place}: {summary.status}")
        )
        for event in store.events(id):
            on_event(event)
        if renderer.room.floor:
            click.echo(f"({renderer.room.floor} has the floor.)")


def _fields(summary: ConversationSummary, events: Sequence[Logged], with_hidden: bool) -> dict[str, object]:
    from orkas_host.groupchat.transcript import build_transcript  # Slow to import.

    renderer = EventRenderer(with_hidden=with_hidden)
    shown, room = [event_to_fields(event) for event in events if renderer.apply(event)], renderer.room
    hidden = {id for id, actor in room.actors.items() if actor.is_hidden and not with_hidden}
    return {
        **asdict(summary),
        "floor": room.actors[room.floor].name,
        "members": [
            {**asdict(actor.joined), "busy": actor.is_busy}
            for id, actor in room.actors.items()
            if id and id not in hidden
        ],
        "ledger": [asdict(each) for each in room.open_tasks.entries if each.actor not in hidden],
        "messages": [*map(asdict, build_transcript(events, with_hidden=with_hidden))],
        "events": shown,
    }


@conversation.command()
@_id
@click.option("--turns", type=click.IntRange(0), metavar="N", help="Copy only the first N turns.")
@prints_report
def fork(id: str, turns: int | None) -> Report:
    """Copy a conversation's finished turns into a new conversation. Your files are not changed.

    \b
    Example: orkas conversation fork 1dd8c9e1
    """
    store = open_store(Folders.for_user())
    new = store.fork(id := store.find(id), turns)
    line = f"Forked {id}. To go on: orkas chat --resume {new}"
    return Report({"conversation": new, "forked_from": id}, [line])


@conversation.command()
@_id
@prints_report
def stop(id: str) -> Report:
    """Stop a conversation's agents, jobs and processes, and withdraw their approval requests.

    \b
    Example: orkas conversation stop 1dd8c9e1
    """
    id = open_store(folders := Folders.for_user()).find(id)
    had_work = ConversationClient(folders, id).stop()
    line = f"Stopped {id}." if had_work else f"{id} was not running."
    return Report({"conversation": id, "stopped": had_work}, [line])


@conversation.command()
@_id
@click.option("--force", is_flag=True, help="Also restore what the last undo left as uncertain.")
@prints_report
def undo(id: str, force: bool) -> Report:
    """Put the workspace's files back as they were before the last turn. Each undo goes one turn further back.

    What you have changed since stays, and so do commits. A copy is kept of each file that is replaced.

    \b
    Example: orkas conversation undo 1dd8c9e1
    """
    from orkas_host.cli.conversation.undo_report import undo_report  # Slow to import.

    id = open_store(folders := Folders.for_user()).find(id)
    return undo_report(id, ConversationClient(folders, id).undo(force=force))


@conversation.command()
@_id
@prints_report
def remove(id: str) -> Report:
    """Delete a conversation, with its saved outputs and its checkpoints.

    \b
    Example: orkas conversation remove 1dd8c9e1
    """
    store = open_store(Folders.for_user())
    store.remove(id := store.find(id))
    return Report({"conversation": id}, [f"Removed {id}."])


class _TranscriptPrinter:
    def __init__(self, renderer: EventRenderer) -> None:
        self._renderer = renderer
        self._turns = 0
        self._sources: dict[str, str] = {}
        self._requests: set[str] = set()
        self._is_in_turn = False

    def show(self, event: Event) -> None:
        label = actor_label(event.actor)
        match event:
            case Told(text, "user"):
                click.echo("\n" + escape_controls("> " + text.replace("\n", "\n> ")))
            case Began() if not self._is_in_turn:
                self._turns, self._is_in_turn = self._turns + 1, True
                click.echo(f"(Turn {self._turns})")
            case Replied() | Used():
                self._show_reply(event)
            case Asked(id, request) if request not in self._requests:
                self._requests.add(request)
                title = call_title(self._renderer.call_of(event.actor, id))
                click.echo(f"{label}? {title} needs approval: request {request}")
            case Finished(status, text) if not event.goes_on:
                self._is_in_turn = False
                if status != "done":
                    how = f"failed. {text}" if status == "failed" else "been stopped."
                    click.echo(escape_controls(f"{label}(The turn has {how})"))
        for line in self._renderer.lines(event):
            click.echo(line)

    def _show_reply(self, reply: Replied | Used) -> None:
        if isinstance(reply, Replied) and reply.source not in ("", self._sources.get(reply.actor)):
            self._sources[reply.actor] = reply.source
            click.echo(escape_controls(f"{actor_label(reply.actor)}(From {reply.source})"))
        if reply.text.strip():
            click.echo(self._renderer.reply_text(reply.actor, reply.text))
