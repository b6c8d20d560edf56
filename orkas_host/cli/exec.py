"""`orkas exec` and `orkas dispatch`."""

import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import click

from orkas_host.base.folders import Folders
from orkas_host.base.names import name_from
from orkas_host.base.terminal import EXIT_STATUSES
from orkas_host.base.text import escape_controls, one_line, shorten
from orkas_host.cli.approvals.prompts import asking_about
from orkas_host.cli.shared import options
from orkas_host.engine.events import Called, ExternalEvent, Finished, Returned, Said, Started
from orkas_host.external_agents.registry import COMMAND_LINE_AGENTS, find_agent
from orkas_host.operations.agent_runs.run import AgentRun, AgentRunOptions
from orkas_host.safety.permissions.callers import caller
from orkas_host.safety.permissions.runs import USER, open_runs

_agent = click.option("--agent", help="The agent name for grants and limits. Default: the command's name.")


@click.command("exec", context_settings={"allow_interspersed_args": False})
@_agent
@options.workspace
@options.attach
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def exec_command(
    agent: str | None, workspace: Path, attached: tuple[Path, ...], command: tuple[str, ...]
) -> None:
    """Run an agent once with your skills, commands and connectors, without changing its config.

    claude, codex, gemini and opencode are set up automatically. Any other COMMAND gets the path of an MCP
    config in ORKAS_MCP_CONFIG. You approve calls in this terminal, unless COMMAND runs full-screen in it.

    \b
    Examples: orkas exec -- claude
              orkas exec --agent reviewer -- python my_agent.py
    """
    program = os.path.abspath(command[0]) if os.sep in command[0] else command[0]
    run_options = AgentRunOptions(agent or name_from(Path(program).name), program, workspace, attached)
    with _open_run(run_options) as run:
        sys.exit(run.execute(command[1:]))


@click.command()
@click.argument("cli")
@click.argument("task")
@click.argument("passed_on", nargs=-1, type=click.UNPROCESSED, metavar="[-- OPTION...]")
@click.option("--resume", "session", metavar="SESSION", help="Continue an earlier dispatch's session.")
@_agent
@options.workspace
@options.attach
@click.option("--json", "as_json", is_flag=True, help="Print each event as a line of JSON.")
def dispatch(
    cli: str,
    task: str,
    passed_on: tuple[str, ...],
    session: str | None,
    agent: str | None,
    workspace: Path,
    attached: tuple[Path, ...],
    as_json: bool,
) -> None:
    """Run one TASK (- for stdin) in claude, codex, gemini or opencode, without its interactive screen.

    \b
    Example: orkas dispatch codex "Summarise report.pdf" -- --sandbox workspace-write
    """
    if session and session.startswith("-"):
        raise click.UsageError("--resume takes the session that an earlier dispatch has printed.")
    name, _ = find_agent(cli, COMMAND_LINE_AGENTS)
    task = sys.stdin.buffer.read().decode(errors="replace") if task == "-" else task
    run_options = AgentRunOptions(agent or name, name, workspace, attached)
    with _open_run(run_options) as run, run.dispatch(task, passed_on, session) as turn:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: turn.cancel())
        for event in turn.events():
            click.echo(_as_json(event)) if as_json else _show(event)
    assert isinstance(event, Finished)
    sys.exit(EXIT_STATUSES[event.status])


def _as_json(event: ExternalEvent) -> str:
    group_chat_fields = ("actor", "goes_on", "beside_failure")
    fields = {name: value for name, value in vars(event).items() if name not in group_chat_fields}
    return json.dumps({"type": event.type, **fields})


def _show(event: ExternalEvent) -> None:
    match event:
        case Started(session):
            _warn(f"To go on later: --resume {session}")
        case Said(text):
            click.echo(escape_controls(text), nl=False)
        case Called(_, tool, arguments):
            call = f"> {tool} {json.dumps(arguments, ensure_ascii=False)}"
            click.echo(f"\n{one_line(shorten(call, 200))}", err=True)
        case Returned(_, text, True):
            _warn(shorten(f"  It failed: {text}", 200))
        case Finished("failed", text):
            click.echo(f"\nError: {escape_controls(text)}", err=True)
        case Finished():
            click.echo()


@contextmanager
def _open_run(run_options: AgentRunOptions) -> Iterator[AgentRun]:
    """Open the run and, if the user is at this terminal, ask about its requests there."""
    folders = Folders.for_user()
    may_ask = os.isatty(2) and caller(folders) == USER
    with AgentRun(folders, run_options, _warn) as run:
        ours = {each.id for each in open_runs(folders) if each.pid == os.getpid()}
        with asking_about(folders, lambda request: request.run in ours) if may_ask else nullcontext():
            yield run


def _warn(text: str) -> None:
    click.echo(one_line(text), err=True)
