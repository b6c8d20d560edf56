"""`orkas reflect`."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import click

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.settings import EVOLUTION
from orkas_host.base.terminal import Report, print_report, prints_report, report_with_error
from orkas_host.evolution.history import LearnedChange
from orkas_host.operations import memory_files, reflection

_NO_AGENTS = (
    "There is nothing to learn from: an agent learns only from conversations that were started with --agent, "
    "and the last 30 days have none. Start one with: orkas chat --agent NAME"
)


@click.group(invoke_without_command=True)
@click.option("--agent", metavar="NAME", help="Only this agent.")
@click.option("--force", is_flag=True, help="Reflect even on turns in which nothing stood out.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.pass_context
def reflect(context: click.Context, agent: str | None, force: bool, as_json: bool) -> None:
    """Have agents learn from their own conversations now, and show what they have changed.

    Only conversations that were started with --agent are read, and never the commander's.

    \b
    Examples: orkas reflect enable
              orkas reflect --agent writer
    """
    if context.invoked_subcommand:
        return
    results = [
        {**result, "changes": [_fields(result["agent"], change) for change in changes]}
        for result, changes in reflection.reflect_now(Folders.for_user(), agent, force=force)
    ]
    lines = [line for result in results for line in _describe_result(result)]
    report = Report({"agents": results}, lines or [_NO_AGENTS])
    if failed := ", ".join(result["agent"] for result in results if result["status"] == "failed"):
        report = report_with_error(report, OrkasError("reflection_failed", f"It has failed for {failed}."))
    print_report(report, as_json)
    context.exit(report.status)


@reflect.command()
@click.option("--provider", metavar="NAME", help="Reflect with this one, not each conversation's own.")
@click.option("--model", help="With --provider: use this model, not its low-cost default.")
@prints_report
def enable(provider: str | None, model: str | None) -> Report:
    """Have agents reflect about every 12 hours, while the service runs.

    \b
    Example: orkas reflect enable
    """
    if model and not provider:
        raise click.UsageError("--model goes with --provider.")
    reflection.enable(Folders.for_user(), provider, model)
    lines = [
        "Self-evolution is on, for conversations that were started with --agent.",
        f"Parts of those of the last 30 days will go to {provider or 'the provider of each'}.",
        "To reflect now: orkas reflect",
    ]
    return Report({"enabled": True, "provider": provider, "model": model}, lines)


@reflect.command()
@prints_report
def disable() -> Report:
    """Stop reflecting, and leave what agents have learned out of their prompts. It stays on disk.

    \b
    Example: orkas reflect disable
    """
    reflection.disable(Folders.for_user())
    line = "Self-evolution is off. To delete what was learned: orkas memory erase"
    return Report({"enabled": False}, [line])


@reflect.command()
@click.option("--agent", metavar="NAME", help="Only this agent's changes.")
@prints_report
def log(agent: str | None) -> Report:
    """Show each change as a diff, oldest first, and when the next reflection is due.

    \b
    Example: orkas reflect log
    """
    next_at, failures = reflection.status(folders := Folders.for_user())
    is_on, learned = EVOLUTION.read(folders), memory_files.learned_changes(folders, agent)
    changes = [_fields(name, change) for name, change in sorted(learned, key=lambda pair: pair[1].at)]
    lines = [line for change in changes for line in _diff_of(change)] or ["Nothing has been changed."]
    lines += [f"The last reflection of {name} has failed: {failure}" for name, failure in failures.items()]
    lines += [f"The next is due at {_time(next_at)}, if the service runs."] if next_at else []
    lines += [] if is_on else ["Self-evolution is off."]
    return Report({"enabled": is_on, "next_at": next_at, "changes": changes, "failures": failures}, lines)


@reflect.command()
@click.argument("id")
@prints_report
def undo(id: str) -> Report:
    """Undo a change that `orkas reflect log` lists.

    \b
    Example: orkas reflect undo 172c2205
    """
    agent, change = reflection.undo(Folders.for_user(), id)
    outcome = "is removed" if change.before is None else "is as it was"
    return Report(_fields(agent, change), [f"Undone: {change.file} of {agent} {outcome}."])


def _fields(agent: str, change: LearnedChange) -> dict[str, Any]:
    own = {name: asdict(change)[name] for name in ("id", "at", "file", "reason", "is_undone")}
    return {"agent": agent, **own, "diff": "\n".join(change.diff)}


def _describe_result(result: Mapping[str, Any]) -> Iterator[str]:
    name, signals = result["agent"], ", ".join(dict.fromkeys(result["signals"]))
    if result["status"] == "reflected":
        about = f", on: {signals}" if signals else " on its new turns, in which nothing stood out"
        yield f"{name} has reflected{about}.{'' if result['changes'] else ' It has changed nothing.'}"
    elif result["status"] == "skipped":
        yield f"{name} is skipped, since {result['reason']}."
    else:
        yield from f"{name}: {result['reason']}".split("\n")
    yield from (line for each in result["changes"] for line in _diff_of(each))
    yield from result["refused"]


def _diff_of(change: Mapping[str, Any]) -> Iterator[str]:
    yield f"Change {change['id']} of {change['agent']}, {_time(change['at'])}. {change['reason']}".rstrip()
    yield from (f"  {line}" for line in change["diff"].split("\n"))
    yield "It has been undone." if change["is_undone"] else f"To undo it: orkas reflect undo {change['id']}"
    yield ""


def _time(moment: float) -> str:
    return time.strftime("%F %R", time.localtime(moment))
