"""`orkas approvals`."""

import threading
import time
from collections.abc import Mapping
from contextlib import suppress

import click

from orkas_host.base.folders import Folders
from orkas_host.base.terminal import Report, can_ask, print_report, prints_report
from orkas_host.cli.approvals.prompts import POLL_SECONDS, Prompter
from orkas_host.cli.shared import completions
from orkas_host.operations.approvals import answer, pending_requests, start_answering
from orkas_host.rendering import approval_requests
from orkas_host.safety.permissions.approvals import Answer
from orkas_host.safety.permissions.forms import as_typed
from orkas_host.safety.permissions.tool_sets import ALL, chosen_tools


@click.group()
def approvals() -> None:
    """Allow or deny the tool calls that wait for your approval.

    \b
    Example: orkas approvals watch
    """


@approvals.command("list")
@prints_report
def list_command() -> Report:
    """Show each waiting call, with all its arguments.

    \b
    Example: orkas approvals list
    """
    pending = pending_requests(Folders.for_user())
    lines = [line for request in pending for line in (*approval_requests.with_commands(request), "")]
    fields = {"pending": [*map(approval_requests.fields, pending)]}
    return Report(fields, lines[:-1] or ["Nothing is waiting."])


@approvals.command()
@click.argument("id", shell_complete=completions.requests)
@click.option("--run", "for_run", is_flag=True, help="Also allow such calls until the agent's run ends.")
@click.option("--always", is_flag=True, help="Also allow such calls until you revoke the grant.")
@click.option(
    "--connector",
    "--domain",
    "widely",
    is_flag=True,
    help="Extend --run or --always to the whole connector, or the host's whole domain.",
)
@click.option(
    "--read-only", is_flag=True, help="Grant the connector's tools that declare themselves read-only."
)
@click.option("--all-tools", is_flag=True, help="Grant each of its tools, the destructive ones too.")
@click.option("--tool", "tools", multiple=True, metavar="NAME", help="Grant this tool. May be repeated.")
@click.option("--all-agents", is_flag=True, help="Grant the connector's tools to every agent.")
@click.option(
    "--field", "fields", multiple=True, metavar="NAME=VALUE", help="Fill in a field of a server's form."
)
@prints_report
def allow(
    id: str,
    for_run: bool,
    always: bool,
    widely: bool,
    read_only: bool,
    all_tools: bool,
    tools: tuple[str, ...],
    all_agents: bool,
    fields: tuple[str, ...],
) -> Report:
    """Let a waiting call go ahead, or answer a server's question.

    \b
    Examples: orkas approvals allow 3f9c21ab --always
              orkas approvals allow 3f9c21ab --always --read-only --all-agents
    """
    chosen = chosen_tools(tools, read_only=read_only, all_tools=all_tools)
    typed = ({"tools": as_typed(chosen)} if chosen else {}) | ({"agents": ALL} if all_agents else {})
    if for_run and always:
        raise click.UsageError("Give --run or --always, not both.")
    if (widely or typed) and not (for_run or always):
        raise click.UsageError("An option that says what to grant goes with --run or --always.")
    if widely and chosen:
        raise click.UsageError("Give --connector or a set of tools, not both.")
    if not all("=" in field for field in fields):
        raise click.UsageError("--field takes NAME=VALUE.")
    typed |= {name: value for name, _, value in (field.partition("=") for field in fields)}
    return _answer_and_report(id, "always" if always else "run" if for_run else "once", widely, typed)


@approvals.command()
@click.argument("id", shell_complete=completions.requests)
@prints_report
def deny(id: str) -> Report:
    """Refuse a waiting call. The agent is told.

    \b
    Example: orkas approvals deny 3f9c21ab
    """
    return _answer_and_report(id, "deny")


@approvals.command()
@click.option("--json", "as_json", is_flag=True, help="Ask nothing, and print one JSON object per request.")
def watch(as_json: bool) -> None:
    """Ask about each call as it comes, until Ctrl-C. Without a terminal, only show them.

    \b
    Example: orkas approvals watch
    """
    folders = Folders.for_user()
    with suppress(KeyboardInterrupt):
        if as_json or not can_ask():
            _show_new(folders, as_json)
        else:
            start_answering(folders)
            click.echo("Waiting for requests. Ctrl-C ends this.", err=True)
            Prompter(folders, 0, threading.Event()).serve()


def _answer_and_report(id: str, given: Answer, widely: bool = False, typed: Mapping[str, str] = {}) -> Report:
    request, grants = answer(Folders.for_user(), id, given, widely=widely, typed=typed)
    lines = approval_requests.describe_answer(given, grants)
    if conversation := request.conversation:
        lines.append(f"The turn goes on. To follow it: orkas run --resume {conversation}")
    grant_ids = [grant.id for grant in grants]
    return Report({"id": id, "answer": given, "grants": grant_ids, "conversation": conversation}, lines)


def _show_new(folders: Folders, as_json: bool) -> None:
    shown: set[str] = set()
    while True:
        pending = pending_requests(folders)
        for request in (request for request in pending if request.id not in shown):
            lines = [*approval_requests.with_commands(request), ""]
            print_report(Report(approval_requests.fields(request), lines), as_json)
        shown = {request.id for request in pending}
        time.sleep(POLL_SECONDS)
