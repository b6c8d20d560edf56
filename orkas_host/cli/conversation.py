"""`orkas conversation`."""

import json
import os
import time
from contextlib import suppress
from dataclasses import asdict

import click

from orkas_host.app.talking import Talk
from orkas_host.base.folders import Folders
from orkas_host.base.terminal import Report, print_report, reports, table
from orkas_host.base.text import inert
from orkas_host.cli.cards import Cards, title_of
from orkas_host.conversations.log import fields_of
from orkas_host.conversations.store import Store
from orkas_host.engine.events import Asked, Began, Event, Finished, Replied, Told
from orkas_host.safety.callers import require_user


@click.group()
def conversation() -> None:
    """The conversations of `orkas run` and `orkas chat`. The start of an id will do for it."""


@conversation.command("list")
@reports
def list_command() -> Report:
    """List them, the last changed first."""
    found, problems = _store().summaries()
    rows = [
        (
            each.id,
            time.strftime("%F %R", time.localtime(each.changed_at)),
            each.agent,
            each.status,
            os.path.basename(each.workspace),
            each.title,
        )
        for each in found
    ]
    lines = (
        table([("ID", "CHANGED", "AGENT", "STATUS", "IN", "TITLE"), *rows]) if rows else ["No conversations."]
    )
    fields = {"conversations": [*map(asdict, found)], "problems": problems}
    return Report(fields, [*lines, *(f"Problem: {each}" for each in problems)])


@conversation.command()
@click.argument("id")
@click.option("--follow", "-f", is_flag=True, help="Then show each event as it comes, until Ctrl-C.")
@click.option("--full", is_flag=True, help="Show all of each result.")
@click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object or, with --follow, one per event."
)
def show(id: str, follow: bool, full: bool, as_json: bool) -> None:
    """Replay a conversation from its log.

    \b
    Example: orkas conversation show 3f9c --follow
    """
    store, transcript = _store(), _Transcript(Cards(is_full=full))
    summary = store.summary(id := store.find(id))
    if follow:
        with suppress(KeyboardInterrupt):
            hear = (lambda event: click.echo(json.dumps(fields_of(event)))) if as_json else transcript.show
            Talk(Folders.of_user(), id).follow(0, hear)
    elif as_json:
        print_report(Report({**asdict(summary), "events": [*map(fields_of, store.events(id))]}, ()), as_json)
    else:
        click.echo(inert(f"Conversation {id} of {summary.agent}, in {summary.workspace}: {summary.status}"))
        for event in store.events(id):
            transcript.show(event)


@conversation.command()
@click.argument("id")
@click.option("--turns", type=click.IntRange(0), metavar="N", help="Keep only the first N.")
@reports
def fork(id: str, turns: int | None) -> Report:
    """Copy a conversation's finished turns, to go on from there in another way. No file is rolled back."""
    store = _store()
    new = store.fork(id := store.find(id), turns)
    return Report(
        {"conversation": new, "forked_from": id}, [f"Forked {id}. To go on: orkas chat --resume {new}"]
    )


@conversation.command()
@click.argument("id")
@reports
def stop(id: str) -> Report:
    """End its turn and its background jobs, and withdraw what it has asked."""
    had_work = Talk(Folders.of_user(), id := _store().find(id)).stop()
    return Report(
        {"conversation": id, "stopped": had_work},
        [f"Stopped {id}." if had_work else f"{id} was not running."],
    )


@conversation.command()
@click.argument("id")
@reports
def remove(id: str) -> Report:
    """Delete a conversation and its saved outputs."""
    store = _store()
    store.remove(id := store.find(id))
    return Report({"conversation": id}, [f"Removed {id}."])


class _Transcript:
    def __init__(self, cards: Cards) -> None:
        self._cards = cards
        self._turns = 0
        self._source = self._request = ""

    def show(self, event: Event) -> None:
        match event:
            case Told(text, "user"):
                click.echo("\n" + inert("> " + text.replace("\n", "\n> ")))
            case Began():
                self._turns += 1
                click.echo(f"(Turn {self._turns})")
            case Replied():
                self._show_reply(event)
            case Asked(id, request) if id in self._cards.open and request != self._request:
                self._request = request
                click.echo(f"? {title_of(self._cards.open[id])} needs approval: request {request}")
            case Finished("failed" | "aborted" as status, text):
                click.echo(
                    inert(
                        f"(The turn has {'failed' if status == 'failed' else 'been stopped'}. {text}".strip()
                        + ")"
                    )
                )
        for line in self._cards.lines(event):
            click.echo(line)

    def _show_reply(self, reply: Replied) -> None:
        if reply.source not in ("", self._source):
            self._source = reply.source
            click.echo(inert(f"(From {reply.source})"))
        if reply.text.strip():
            click.echo(inert(reply.text))


def _store() -> Store:
    require_user(folders := Folders.of_user(), "use the conversations")
    return Store(folders)
