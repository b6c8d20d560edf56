"""`orkas reflect`."""

import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.settings import EVOLUTION, write_setting
from orkas_host.base.terminal import Report, failing, print_report, reports
from orkas_host.client.requests import run_operation
from orkas_host.evolution.history import LearnedChange, ReflectionHistory
from orkas_host.evolution.schedule import CYCLE, read_schedule, require_evolution, rescheduling
from orkas_host.groupchat.members import known_name
from orkas_host.memory.paths import MemoryPaths, minds
from orkas_host.operations import memory_files
from orkas_host.providers.endpoints import Endpoints, check_known
from orkas_host.safety.permissions.callers import require_user
from orkas_host.safety.permissions.runs import COMMANDER, USER
from orkas_host.safety.vault.store import Vault

_NOBODY = (
    "There is nothing to learn from: an agent learns only from conversations that were started with --agent, "
    "and the last 30 days have none. Start one with: orkas chat --agent NAME"
)


@click.group(invoke_without_command=True)
@click.option("--agent", metavar="NAME", help="Only this one.")
@click.option("--force", is_flag=True, help="Even on turns whose signals are too weak.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.pass_context
def reflect(context: click.Context, agent: str | None, force: bool, as_json: bool) -> None:
    """Have agents learn from their own conversations now, and show what they have changed.

    It reads only those that were started with --agent, and never the commander's.

    \b
    Examples: orkas reflect enable
              orkas reflect --agent writer
    """
    if context.invoked_subcommand:
        return
    require_evolution(folders := _folders())  # Before the service is started for nothing.
    if agent and known_name(folders, agent) == COMMANDER:
        raise click.UsageError("The commander does not reflect. Name a member.")
    errand = {"reflect": {"agent": agent or "", "force": force}}
    outcomes = run_operation(folders, USER, Path(os.sep), errand, lambda _event: None)["agents"]
    for outcome in outcomes:
        outcome["changes"] = [
            _fields(outcome["agent"], each)
            for each in ReflectionHistory(MemoryPaths(folders, outcome["agent"])).take_unshown()
        ]
    report = Report(
        {"agents": outcomes}, [line for each in outcomes for line in _lines_on(each)] or [_NOBODY]
    )
    failed = ", ".join(each["agent"] for each in outcomes if each["status"] == "failed")
    print_report(
        report := failing(
            report, OrkasError("reflection_failed", f"It has failed for {failed}.") if failed else None
        ),
        as_json,
    )
    context.exit(report.status)


@reflect.command()
@click.option("--provider", metavar="NAME", help="For all conversations, in the place of each one's own.")
@click.option("--model", help="In the place of that provider's cheap one.")
@reports
def enable(provider: str | None, model: str | None) -> Report:
    """Have agents reflect about every 12 hours, while the service runs.

    \b
    Example: orkas reflect enable
    """
    folders = _folders()
    if model and not provider:
        raise click.UsageError("--model goes with --provider.")
    check_known([provider] if provider else [], Endpoints(Vault(folders, os.environ)).listed(os.environ))
    with rescheduling(folders) as schedule:
        schedule.provider, schedule.model = provider or "", model or ""
        schedule.cycle_at = schedule.cycle_at if EVOLUTION.read(folders) else time.time()
    write_setting(folders, EVOLUTION.key, "true")
    lines = [
        "Self-evolution is on, for conversations that were started with --agent.",
        f"Parts of those of the last 30 days will go to {provider or 'the provider of each'}.",
        "To reflect now: orkas reflect",
    ]
    return Report({"enabled": True, "provider": provider, "model": model}, lines)


@reflect.command()
@reports
def disable() -> Report:
    """Stop reflecting, and keep private skills and competence out of prompts. They stay on disk.

    \b
    Example: orkas reflect disable
    """
    write_setting(_folders(), EVOLUTION.key, "false")
    return Report(
        {"enabled": False}, ["Self-evolution is off. To delete what was learned: orkas memory erase"]
    )


@reflect.command()
@click.option("--agent", metavar="NAME", help="Only this one's.")
@reports
def log(agent: str | None) -> Report:
    """Show each change as a diff, oldest first, and when the next reflection is due.

    \b
    Example: orkas reflect log
    """
    schedule, is_on = read_schedule(folders := _folders()), EVOLUTION.read(folders)
    meant = [mind for mind in minds(folders) if (agent or mind.agent).casefold() == mind.agent]
    changes = sorted(
        (_fields(mind.agent, each) for mind in meant for each in ReflectionHistory(mind).all()),
        key=lambda each: each["at"],
    )
    failures = {name: each.failure for name, each in schedule.agents.items() if each.failure}
    next_at = schedule.cycle_at + CYCLE if is_on and schedule.cycle_at else None
    lines = [line for each in changes for line in _diff_of(each)] or ["Nothing has been changed."]
    lines += [f"The last reflection of {name} has failed: {failure}" for name, failure in failures.items()]
    lines += [f"The next is due at {_time(next_at)}, if the service runs."] if next_at else []
    lines += ["Self-evolution is off."] * (not is_on)
    return Report({"enabled": is_on, "next_at": next_at, "changes": changes, "failures": failures}, lines)


@reflect.command()
@click.argument("id")
@reports
def undo(id: str) -> Report:
    """Take back one change.

    \b
    Example: orkas reflect undo 172c2205
    """
    agent, change = memory_files.undo(_folders(), id)
    outcome = "is removed" if change.before is None else "is as it was"
    return Report(_fields(agent, change), [f"Undone: {change.file} of {agent} {outcome}."])


def _folders() -> Folders:
    require_user(folders := Folders.of_user(), "use self-evolution")
    return folders


def _fields(agent: str, change: LearnedChange) -> dict[str, Any]:
    own = {name: asdict(change)[name] for name in ("id", "at", "file", "reason", "is_undone")}
    return {"agent": agent, **own, "diff": "\n".join(change.diff)}


def _lines_on(outcome: Mapping[str, Any]) -> Iterator[str]:
    name, signals = outcome["agent"], ", ".join(dict.fromkeys(outcome["signals"]))
    if outcome["status"] == "reflected":
        about = f", on: {signals}" if signals else " on its new turns, in which nothing stood out"
        yield f"{name} has reflected{about}.{' It has changed nothing.' * (not outcome['changes'])}"
    elif outcome["status"] == "skipped":
        yield f"{name} is skipped, since {outcome['reason']}."
    else:
        yield from f"{name}: {outcome['reason']}".split("\n")
    yield from (line for each in outcome["changes"] for line in _diff_of(each))
    yield from outcome["refused"]


def _diff_of(change: Mapping[str, Any]) -> Iterator[str]:
    yield f"Change {change['id']} of {change['agent']}, {_time(change['at'])}. {change['reason']}".rstrip()
    yield from (f"  {line}" for line in change["diff"].split("\n"))
    yield "It has been undone." if change["is_undone"] else f"To undo it: orkas reflect undo {change['id']}"
    yield ""


def _time(moment: float) -> str:
    return time.strftime("%F %R", time.localtime(moment))
