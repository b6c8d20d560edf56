"""`orkas run`."""

import os
import select
import stat
import sys
from contextlib import AbstractContextManager, nullcontext

import click

from orkas_host.base.errors import OrkasError
from orkas_host.base.terminal import EXIT_STATUSES, Report, can_ask, print_report
from orkas_host.base.text import count, inert
from orkas_host.cli.approvals.prompts import asking_about
from orkas_host.cli.run.output import RunOutput
from orkas_host.cli.shared.turn_options import talking
from orkas_host.conversations.store import MAX_MESSAGE
from orkas_host.engine.events import Finished, Usage
from orkas_host.operations.conversations import ConversationClient
from orkas_host.rendering import approval_requests
from orkas_host.rendering.events import label_of

_NO_STDIN = "To keep it out: < /dev/null"


@click.command()
@click.argument("prompt", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@talking("run")
def run(talk: ConversationClient, prompt: str | None, as_json: bool) -> None:
    """Give the host's own agent a task. What is piped in joins PROMPT, or is all of it after `-`.

    A call that needs your approval asks here. Without a terminal the command exits with 3, and
    `orkas approvals allow` lets the turn go on. With --resume and no PROMPT, an unfinished turn goes on.

    \b
    Examples: orkas run "Find why the tests fail, and fix it"
              git diff | orkas run "Review this"
              orkas run --continue "@tester Now add a test for that"
    """
    text, material = (_piped(), "") if prompt == "-" else (prompt or "", _material() if prompt else "")
    if not (text.strip() or material or talk.conversation):
        raise click.UsageError("Give a PROMPT, or use: orkas chat")
    watch = RunOutput(talk, streams=os.isatty(1) and not as_json)
    try:
        _send_and_follow(talk, text.strip(), material, watch)
    except KeyboardInterrupt:
        talk.stop()
        watch.ending = Finished("aborted")
    sys.exit(_report(watch, as_json))


def _material() -> str:
    mode = os.fstat(0).st_mode if sys.stdin else 0
    if not (stat.S_ISFIFO(mode) or stat.S_ISREG(mode)):
        return ""
    if not select.select([0], [], [], 1)[0]:
        click.echo(f"(Waiting for the end of stdin, which joins the prompt. {_NO_STDIN})", err=True)
    if piped := _piped().strip():
        click.echo(
            f"(The prompt is joined by {count(len(piped), 'character')} from stdin. {_NO_STDIN})", err=True
        )
    return piped


def _piped() -> str:
    return sys.stdin.buffer.read(4 * MAX_MESSAGE + 4).decode("utf-8-sig", "replace")


def _send_and_follow(talk: ConversationClient, prompt: str, material: str, watch: RunOutput) -> None:
    since = talk.send(prompt, material)
    watch.catch_up(since, with_jobs=not prompt)
    try:
        if prompt or not watch.is_held_up():
            with _asking(talk, watch):
                talk.follow(since, watch.hear)
    except OrkasError as error:
        watch.ending = Finished("failed", str(error))


def _asking(talk: ConversationClient, watch: RunOutput) -> AbstractContextManager[None]:
    return (
        asking_about(talk.folders, lambda each: each.conversation == talk.conversation, watch.hush)
        if can_ask()
        else nullcontext()
    )


def _report(watch: RunOutput, as_json: bool) -> int:
    id, waiting = watch.talk.conversation, [] if watch.ending else watch.waiting()
    status, text = (watch.ending.status, watch.ending.text) if watch.ending else ("waiting", "")
    speaker = watch.ending.actor if watch.ending else ""
    if as_json:
        usage = {name: sum(vars(each)[name] for each in watch.spent) for name in vars(Usage())}
        fields: dict[str, object] = {
            "conversation": id,
            "status": status,
            "text": text,
            "usage": usage,
            "jobs": watch.jobs,
            "floor": watch.room.actors[watch.room.floor].name,
        }
        fields["pending"] = [*map(approval_requests.fields, waiting)]
        error = {"error": {"code": "turn_failed", "message": text}} if status == "failed" else {}
        print_report(Report(fields | error, ()), as_json)
        return EXIT_STATUSES[status]
    if status == "done" and not watch.has_shown_reply:
        click.echo(inert(text))
    remarks = {
        "done": [f"To go on: orkas run --resume {id} PROMPT"] * os.isatty(2),
        "failed": [f"Error: {label_of(speaker)}{inert(text)}", f"To try again: orkas run --resume {id}"],
        "aborted": ["Stopped."],
        "waiting": [line for each in waiting for line in approval_requests.with_commands(each)],
    }[status]
    if watch.room.floor and status == "done":
        remarks.insert(0, f"({watch.room.floor} has the floor. A prompt with @commander takes it back.)")
    if watch.jobs and status != "aborted":
        remarks.append(f"A background job still runs. To end it: orkas conversation stop {id}")
    for line in remarks:
        click.echo(line, err=True)
    return EXIT_STATUSES[status]
