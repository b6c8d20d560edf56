"""`orkas run`."""

import os
import select
import stat
import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

import click

from orkas_host.app.talking import Talk
from orkas_host.base.errors import OrkasError
from orkas_host.base.terminal import Report, can_ask, print_report
from orkas_host.base.text import count, inert
from orkas_host.cli import request_reports
from orkas_host.cli.cards import Cards
from orkas_host.cli.prompts import asking_about
from orkas_host.cli.turn_options import talking
from orkas_host.conversations.store import MAX_MESSAGE
from orkas_host.engine.events import (
    Asked,
    Began,
    Compacted,
    Event,
    Finished,
    Launched,
    Replied,
    Said,
    Told,
    Usage,
)
from orkas_host.engine.state import State
from orkas_host.safety.approvals import Approvals, Request

_STATUSES = {"done": 0, "failed": 1, "waiting": 3, "aborted": 130}
_NO_STDIN = "To keep it out: < /dev/null"


@dataclass
class _Watch:
    """Shows a turn, and those that its jobs start. Piped, stdout has the last reply alone."""

    talk: Talk
    streams: bool
    has_shown_reply: bool = False
    ending: Finished | None = None
    spent: list[Usage] = field(default_factory=list)
    jobs: set[str] = field(default_factory=set)
    cards: Cards = field(default_factory=Cards)

    def waiting(self) -> list[Request]:
        return Approvals(self.talk.folders).pending_in(self.talk.conversation)

    def hear(self, event: Event) -> bool:
        match event:
            case Said(text) if self.streams:
                self.has_shown_reply = True
                click.echo(inert(text), nl=False)
            case Replied(text, calls, ending, usage):
                self.spent.append(usage)
                if text and (self.streams or calls or ending != "whole"):
                    click.echo("" if self.streams else inert(text), err=not self.streams)
            case Compacted(usage=usage):
                self.spent.append(usage)
        self._follow_work(event)
        for line in self.cards.lines(event):
            click.echo(line, err=True)
        if self.ending:
            return self.ending.status != "done" or not self.jobs
        return bool(isinstance(event, Asked) and not can_ask() and self.waiting())

    def _follow_work(self, event: Event) -> None:
        match event:
            case Launched(job):
                self.jobs.add(job)
            case Told(job=job, is_aside=was_stopped) if job in self.jobs:
                self.jobs.remove(job)
                if self.ending:
                    self.ending = Finished("aborted") if was_stopped else None
            case Began():
                self.ending, self.has_shown_reply = None, False
            case Finished(status, text):
                self.ending = event
                if status == "done" and self.jobs:
                    said = [] if self.has_shown_reply else [inert(text)]
                    waiting = f"(Waiting for job {', '.join(sorted(self.jobs))}. Ctrl-C stops it.)"
                    click.echo("\n".join([*said, waiting]), err=True)


@click.command()
@click.argument("prompt", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@talking("run")
def run(talk: Talk, prompt: str | None, as_json: bool) -> None:
    """Give the host's own agent a task. What is piped in joins PROMPT, or is all of it after `-`.

    A call that needs your approval asks here. Without a terminal the command exits with 3, and
    `orkas approvals allow` lets the turn go on. With --resume and no PROMPT, an unfinished turn goes on.

    \b
    Examples: orkas run "Find why the tests fail, and fix it"
              git diff | orkas run "Review this"
              orkas run --continue "Now add a test for that"
    """
    if not ((text := _with_stdin(prompt or "").strip()) or talk.conversation):
        raise click.UsageError("Give a PROMPT, or use: orkas chat")
    watch = _Watch(talk, streams=os.isatty(1) and not as_json)
    try:
        _send_and_follow(talk, text, watch)
    except KeyboardInterrupt:
        talk.stop()
        watch.ending = Finished("aborted")
    sys.exit(_report(watch, as_json))


def _with_stdin(prompt: str) -> str:
    if prompt == "-":
        return _piped()
    mode = os.fstat(0).st_mode if prompt and sys.stdin else 0
    if not (stat.S_ISFIFO(mode) or stat.S_ISREG(mode)):
        return prompt
    if not select.select([0], [], [], 1)[0]:
        click.echo(f"(Waiting for the end of stdin, which joins the prompt. {_NO_STDIN})", err=True)
    if piped := _piped().strip():
        click.echo(
            f"(The prompt is joined by {count(len(piped), 'character')} from stdin. {_NO_STDIN})", err=True
        )
    return f"{prompt}\n\n{piped}"


def _piped() -> str:
    return sys.stdin.buffer.read(4 * MAX_MESSAGE + 4).decode("utf-8-sig", "replace")


def _send_and_follow(talk: Talk, prompt: str, watch: _Watch) -> None:
    since = talk.send(prompt)
    before = State((so_far := talk.logged())[:since])
    watch.cards.open = {call.id: call for call in before.open_calls}
    watch.jobs = set() if prompt else State(so_far).jobs
    try:
        if can_ask() or not (before.asked and watch.waiting()):
            with _asking(talk):
                talk.follow(since, watch.hear)
        elif prompt:
            click.echo("Your message waits for the agent's next step, which waits for this:", err=True)
    except OrkasError as error:
        watch.ending = Finished("failed", str(error))


def _asking(talk: Talk) -> AbstractContextManager[None]:
    return (
        asking_about(talk.folders, lambda each: each.conversation == talk.conversation)
        if can_ask()
        else nullcontext()
    )


def _report(watch: _Watch, as_json: bool) -> int:
    id, waiting = watch.talk.conversation, [] if watch.ending else watch.waiting()
    status, text = (watch.ending.status, watch.ending.text) if watch.ending else ("waiting", "")
    if as_json:
        usage = {name: sum(vars(each)[name] for each in watch.spent) for name in vars(Usage())}
        fields: dict[str, object] = {
            "conversation": id,
            "status": status,
            "text": text,
            "usage": usage,
            "jobs": sorted(watch.jobs),
        }
        fields["pending"] = [*map(request_reports.fields, waiting)]
        error = {"error": {"code": "turn_failed", "message": text}} if status == "failed" else {}
        print_report(Report(fields | error, ()), as_json)
        return _STATUSES[status]
    if status == "done" and not watch.has_shown_reply:
        click.echo(inert(text))
    remarks = {
        "done": [f"To go on: orkas run --resume {id} PROMPT"] * os.isatty(2),
        "failed": [f"Error: {inert(text)}", f"To try again: orkas run --resume {id}"],
        "aborted": ["Stopped."],
        "waiting": [line for each in waiting for line in request_reports.with_commands(each)],
    }[status]
    if watch.jobs and status != "aborted":
        remarks.append(f"A background job still runs. To end it: orkas conversation stop {id}")
    for line in remarks:
        click.echo(line, err=True)
    return _STATUSES[status]
