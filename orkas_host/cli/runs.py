"""`orkas exec` and `orkas service`."""

import os
import sys
from contextlib import nullcontext
from pathlib import Path

import click

from orkas_bridge.relay import FILE_VARIABLE
from orkas_host.app import client
from orkas_host.app.granting import attachments
from orkas_host.base.folders import Folders
from orkas_host.base.names import name_from
from orkas_host.base.terminal import Report, reports
from orkas_host.cli import options
from orkas_host.cli.prompts import asking_about_own_run
from orkas_host.safety.callers import caller
from orkas_host.safety.runs import USER
from orkas_host.safety.spawn import Command, run_agent
from orkas_host.safety.vault.keys import without_passphrases


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.option("--agent", help="Who the run belongs to. The default is the command's name.")
@options.workspace
@options.attach
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def exec_command(
    agent: str | None, workspace: Path, attached: tuple[Path, ...], command: tuple[str, ...]
) -> None:
    """Run COMMAND with a bridge that lasts as long as it does.

    An `orkas-bridge` that COMMAND starts joins this run, through ORKAS_BRIDGE_FILE. Your packages'
    commands are on its PATH. Calls that need your approval ask in this terminal, unless COMMAND draws
    its own screen there.

    \b
    Example: orkas exec --agent reviewer -- python my_agent.py
    """
    agent = agent or name_from(Path(command[0]).name)
    program = os.path.abspath(command[0]) if os.sep in command[0] else command[0]
    folders = Folders.of_user()
    can_ask = os.isatty(2) and caller(folders) == USER
    with (
        client.open_run(folders, agent, workspace, attachments(folders, os.environ, attached)) as bridge_file,
        asking_about_own_run(folders) if can_ask else nullcontext(),
    ):
        argv = [program, *command[1:]]
        environment = without_passphrases() | {
            "PATH": os.pathsep.join([*os.get_exec_path(), str(folders.bin)])
        }
        sys.exit(run_agent(Command(argv, workspace, environment, {FILE_VARIABLE: bridge_file})))


@click.group()
def service() -> None:
    """The background service. It starts on demand, and exits when idle."""


@service.command()
@reports
def status() -> Report:
    """Show whether the service runs, and for which agents."""
    folders = Folders.of_user()
    state = client.status(folders)
    lines = ["Not running. It starts when an agent connects."]
    if state:
        lines = [
            f"Running: version {state['version']}, pid {state['pid']}",
            f"Runs: {', '.join(state['runs']) or 'none'}",
            f"Connectors: {', '.join(state.get('connectors', ())) or 'none'}",
        ]
    return Report(
        {"running": bool(state), **(state or {}), "logs": folders.logs}, [*lines, f"Logs: {folders.logs}"]
    )


@service.command()
@reports
def stop() -> Report:
    """Stop the service. Agents lose their bridge, and their scripts are ended."""
    stopped = client.stop(Folders.of_user())
    return Report({"stopped": stopped}, ["Stopped." if stopped else "It was not running."])
