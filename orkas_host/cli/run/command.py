"""`orkas run`."""

import os
import select
import stat
import sys
from contextlib import nullcontext

import click

from orkas_host.base.errors import OrkasError
from orkas_host.base.terminal import EXIT_STATUSES, Report, can_ask, print_report
from orkas_host.base.text import escape_controls, pluralize
from orkas_host.cli.approvals.prompts import asking_about
from orkas_host.cli.run.output import RunOutput
from orkas_host.cli.shared.turn_options import with_conversation_options
from orkas_host.conversations.store import MAX_MESSAGE
from orkas_host.engine.events import Finished, Usage
from orkas_host.operations.conversations import ConversationClient
from orkas_host.rendering import approval_requests
from orkas_host.rendering.events import actor_label

_NO_STDIN = "To keep it out: < /dev/null"


@click.command()
@click.argument("prompt", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@with_conversation_options("run")
def run(client: ConversationClient, prompt: str | None, as_json: bool) -> None:
    """Give the built-in agent a task. Piped input is added to PROMPT, or is the prompt if PROMPT is `-`.

    A call that needs your approval asks here. Without a terminal the command exits with 3, and
    `orkas approvals allow` lets the turn go on. With --resume and no PROMPT, an unfinished turn goes on.

    \b
    Examples: orkas run "Find why the tests fail, and fix it"
              git diff | orkas run "Review this"
              orkas run --continue "@tester Now add a test for that"
    """
    text = _read_stdin() if prompt == "-" else prompt or ""
    piped_text = _read_piped_text() if prompt and prompt != "-" else ""
    if not (text.strip() or piped_text or client.conversation):
        raise click.UsageError("Give a PROMPT, or use: orkas chat")
    output = RunOutput(client, streams=os.isatty(1) and not as_json)
    try:
        _send_and_follow(client, text.strip(), piped_text, output)
    except KeyboardInterrupt:
        client.stop()
        output.outcome = Finished("aborted")
    sys.exit(_report(output, as_json))


def _read_piped_text() -> str:
    mode = os.fstat(0).st_mode if sys.stdin else 0
    if not (stat.S_ISFIFO(mode) or stat.S_ISREG(mode)):
        return ""
    if not select.select([0], [], [], 1)[0]:
        click.echo(f"(Waiting for the end of stdin, which joins the prompt. {_NO_STDIN})", err=True)
    if piped := _read_stdin().strip():
        size = pluralize(len(piped), "character")
        click.echo(f"(The prompt is joined by {size} from stdin. {_NO_STDIN})", err=True)
    return piped


def _read_stdin() -> str:
    return sys.stdin.buffer.read(4 * MAX_MESSAGE + 4).decode("utf-8-sig", "replace")


def _send_and_follow(client: ConversationClient, prompt: str, piped_text: str, output: RunOutput) -> None:
    since = client.send(prompt, piped_text)
    id = client.conversation
    output.catch_up(since, with_jobs=not prompt)
    try:
        if prompt or not output.is_blocked():
            prompts = asking_about(client.folders, lambda each: each.conversation == id, output.lock)
            with prompts if can_ask() else nullcontext():
                client.follow(since, output.on_event)
    except OrkasError as error:
        output.outcome = Finished("failed", str(error))


def _report(output: RunOutput, as_json: bool) -> int:
    id, waiting = output.client.conversation, [] if output.outcome else output.pending_requests()
    status, text = (output.outcome.status, output.outcome.text) if output.outcome else ("waiting", "")
    speaker = output.outcome.actor if output.outcome else ""
    if as_json:
        usage = {name: sum(vars(spent)[name] for spent in output.usages) for name in vars(Usage())}
        fields: dict[str, object] = {
            "conversation": id,
            "status": status,
            "text": text,
            "usage": usage,
            "jobs": output.jobs,
            "floor": output.room.actors[output.room.floor].name,
        }
        fields["pending"] = [*map(approval_requests.fields, waiting)]
        error = {"error": {"code": "turn_failed", "message": text}} if status == "failed" else {}
        print_report(Report(fields | error, ()), as_json)
        return EXIT_STATUSES[status]
    if status == "done" and not output.has_shown_reply:
        click.echo(escape_controls(text))
    notes = {
        "done": [f"To go on: orkas run --resume {id} PROMPT"] if os.isatty(2) else [],
        "failed": [
            f"Error: {actor_label(speaker)}{escape_controls(text)}",
            f"To try again: orkas run --resume {id}",
        ],
        "aborted": ["Stopped."],
        "waiting": [line for request in waiting for line in approval_requests.with_commands(request)],
    }[status]
    if output.room.floor and status == "done":
        notes.insert(0, f"({output.room.floor} has the floor. A prompt with @commander takes it back.)")
    if output.jobs and status != "aborted":
        notes.append(f"A background job still runs. To end it: orkas conversation stop {id}")
    for line in notes:
        click.echo(line, err=True)
    return EXIT_STATUSES[status]
