"""`orkas audit`."""

import re
import time
from dataclasses import asdict
from datetime import datetime, timedelta
from itertools import islice

import click

from orkas_host.base.folders import Folders
from orkas_host.base.names import is_called
from orkas_host.base.terminal import Report, format_table, prints_report
from orkas_host.base.text import pluralize
from orkas_host.cli.shared import completions
from orkas_host.safety.permissions.audit import Audit, AuditEntry

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_AGO = re.compile(
    r"(\d{1,6}(?:\.\d+)?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?|w|weeks?)( ago)?"
)
_DAYS_AGO = {"today": 0, "yesterday": 1}


@click.command()
@click.option("--agent", help="Only this agent's calls. For your own, give `user`.")
@click.option("--connector", help="Only calls to this connector.", shell_complete=completions.connectors)
@click.option("--tool", help="Only calls of this tool.")
@click.option("--since", metavar="TIME", help="Start at, say, 2h, 7d, today or 2026-01-31T09:00.")
@click.option("--until", metavar="TIME", help="End at this time. A date includes that whole day.")
@click.option("--limit", type=click.IntRange(1, 10**9), default=100, show_default=True, help="Most to show.")
@prints_report
def audit(
    agent: str | None,
    connector: str | None,
    tool: str | None,
    since: str | None,
    until: str | None,
    limit: int,
) -> Report:
    """Show the log of tool calls: which agent made each one, and who allowed or denied it.

    \b
    Example: orkas audit --agent claude --since 2h
    """

    def is_wanted(entry: AuditEntry) -> bool:
        return (
            (not agent or entry.agent.casefold() == agent.casefold())
            and (not connector or is_called(entry.targets.get("connector"), connector))
            and (not tool or tool in (entry.tool, entry.targets.get("tool")))
        )

    log = Audit(Folders.for_user())
    start = _parse_time(since, "--since") if since else 0
    end = _parse_time(until, "--until") if until else float("inf")
    newest = list(islice(filter(is_wanted, log.entries(start, end)), limit + 1))
    entries, has_more = newest[:limit][::-1], len(newest) > limit
    rows = [("TIME", "AGENT", "OUTCOME", "DECIDED BY", "CALL"), *map(_row, entries)]
    lines = format_table(rows, cut=False) if entries else ["No calls."]
    if has_more:
        lines.append("There are earlier ones: raise --limit.")
    if unreadable := log.unreadable:
        lines.append(f"Skipped {pluralize(len(unreadable), 'unreadable line')}, such as {unreadable[0]}")
    return Report({"entries": [*map(asdict, entries)], "more": has_more, "unreadable": unreadable}, lines)


def _parse_time(text: str, option: str) -> float:
    """Return the timestamp that `text` names, in local time unless it has an offset."""
    text = text.strip()
    if ago := _AGO.fullmatch(text.lower()):
        return max(time.time() - float(ago[1]) * _SECONDS[ago[2][0]], 0)
    if text.lower() in _DAYS_AGO:
        text = (datetime.now() - timedelta(_DAYS_AGO[text.lower()])).date().isoformat()
    try:
        is_whole_day = option == "--until" and len(text) <= len("2026-01-31")
        return (datetime.fromisoformat(text) + timedelta(is_whole_day)).timestamp()
    except (ValueError, OverflowError) as error:
        message = f"{option} takes a time such as 2h, 7d or 2026-01-31, not {text!r}."
        raise click.UsageError(message) from error


def _row(entry: AuditEntry) -> tuple[str, ...]:
    moment = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(entry.time))
    return moment, entry.agent, entry.outcome, entry.decided_by or "-", entry.call
