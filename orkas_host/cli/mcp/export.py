"""`orkas mcp export`."""

from dataclasses import asdict

import click

from orkas_host.base.completion import name_completer
from orkas_host.base.errors import OrkasError
from orkas_host.base.terminal import Report, prints_report, report_with_error
from orkas_host.cli.shared import completions
from orkas_host.cli.shared.vault import open_connectors
from orkas_host.external_agents.registry import AGENTS
from orkas_host.operations import server_export

_UNCHECKED = "The agent now starts them unconfined, and their secrets are there in plain text. Restart it."


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=completions.connectors)
@click.option(
    "--to",
    "agent",
    required=True,
    help="The agent that gets them.",
    shell_complete=name_completer(lambda _: AGENTS),
)
@click.option("--yes", "-y", is_flag=True, hidden=True, expose_value=False)
@prints_report
def export(names: tuple[str, ...], agent: str) -> Report:
    """Write connectors into an agent's own config, with their secrets. They stay here too.

    Without NAME, it writes all enabled ones. A server that was moved from that agent gets its old entry back.

    \b
    Example: orkas mcp export github --to claude
    """
    places, notes = server_export.export(open_connectors(with_project=False), names, agent)
    written = [place for place in places if not place.problem]
    lines = [f"{place.name} is in {place.path}." for place in written]
    lines += [*notes, _UNCHECKED] if written else [] if places else ["There are no connectors to export."]
    problems = [f"{place.connector} was not exported. {place.problem}" for place in places if place.problem]
    report = Report({"exported": [*map(asdict, written)], "notes": notes}, lines)
    return report_with_error(report, OrkasError("not_exported", "\n".join(problems)) if problems else None)
