"""`orkas service`."""

import click

from orkas_host.base.folders import Folders
from orkas_host.base.terminal import Report, prints_report
from orkas_host.client import requests


@click.group()
def service() -> None:
    """Check or stop the background service. It starts on demand, and exits when idle.

    \b
    Example: orkas service status
    """


@service.command()
@prints_report
def status() -> Report:
    """Show whether the service runs, and for which agents.

    \b
    Example: orkas service status
    """
    folders = Folders.for_user()
    state = requests.status(folders)
    lines = ["Not running. It starts when an agent connects."]
    if state:
        lines = [
            f"Running: version {state['version']}, pid {state['pid']}",
            f"Runs: {', '.join(state['runs']) or 'none'}",
            f"Conversations at work: {', '.join(state.get('conversations', ())) or 'none'}",
            f"Connectors: {', '.join(state.get('connectors', ())) or 'none'}",
            f"Jobs: {len(state['jobs']) or 'none'}",
        ]
    fields = {"running": bool(state), **(state or {}), "logs": folders.logs}
    return Report(fields, [*lines, f"Logs: {folders.logs}"])


@service.command()
@prints_report
def stop() -> Report:
    """Stop the service, and end its scripts and servers. An agent's next call starts it again.

    \b
    Example: orkas service stop
    """
    stopped = requests.stop(Folders.for_user())
    return Report({"stopped": stopped}, ["Stopped." if stopped else "It was not running."])
