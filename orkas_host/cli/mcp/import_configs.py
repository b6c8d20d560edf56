"""`orkas mcp import`."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import click

from orkas_host.base.errors import ConsentNeededError, OrkasError
from orkas_host.base.terminal import Report, can_ask, confirm, failing, reports
from orkas_host.base.text import count, one_line
from orkas_host.cli.shared.vault import ask, users_connectors
from orkas_host.connectors import placeholders
from orkas_host.connectors.display import changes, described
from orkas_host.connectors.importing.config_locations import projects_configs, users_configs
from orkas_host.connectors.importing.plan import ImportCandidate, ImportPlan, ImportProblem
from orkas_host.connectors.user_input import advice
from orkas_host.operations import connector_import

_STILL_THERE = "Nothing was taken out of those configs. Remove the entries there, so that agents use these."


@click.command("import")
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--only", multiple=True, metavar="NAME", help="Only the server of this name. May be repeated.")
@click.option("--yes", "-y", is_flag=True, help="Agree to all that is shown.")
@reports
def import_command(file: Path | None, only: tuple[str, ...], yes: bool) -> Report:
    """Take over the servers in your agents' configs, or in FILE. Those files are not changed.

    It reads Claude Code, Claude Desktop, Codex, Cursor, Gemini CLI, OpenCode and VS Code.

    \b
    Example: orkas mcp import ~/.cursor/mcp.json
    """
    connectors = users_connectors()
    files = [file.expanduser().absolute()] if file else users_configs(os.environ)
    found = connector_import.plan(connectors, files, only)
    shown = [line for each in found.proposals for line in _shown(each)]
    remarks = [*map(_problem, found.problems), *([] if file else _others(files))]
    if not found.proposals:
        return _nothing_new(found, files, remarks, is_named=bool(file or only))
    if not (yes or can_ask()):
        refusal = ConsentNeededError(f"Add --yes to import {count(len(found.proposals), 'connector')}.")
        return failing(Report(_fields(found, "proposed"), [*shown, *remarks]), refusal)
    if not yes:
        click.echo("\n".join(map(one_line, shown)), err=True)
        confirm(f"Import {count(len(found.proposals), 'connector')}?", yes=False)
        found.proposals, shown = [*map(_with_inputs, found.proposals)], []
    connector_import.apply(connectors, found.proposals)
    needs = [f"{each.id}: {line}" for each in found.proposals for line in advice(each.id, each.saved.config)]
    done = f"Imported {', '.join(each.id for each in found.proposals)}."
    return Report(_fields(found, "imported"), [*shown, done, *needs, *remarks, _STILL_THERE])


def _shown(proposal: ImportCandidate) -> Iterator[str]:
    config = proposal.saved.config
    yield f"{proposal.id}{'' if proposal.enabled else ' (disabled)'}, from {proposal.entry.file}"
    yield from (f"  {line}" for line in described(config))
    if proposal.replaces:
        yield from ("  It replaces the earlier import:", *changes(described(proposal.replaces), config))


def _with_inputs(proposal: ImportCandidate) -> ImportCandidate:
    config, inputs = proposal.saved.config, proposal.entry.inputs
    values = dict(config.values)
    for name in filter(inputs.__contains__, placeholders.needed_by(config)):
        question = f"{proposal.id} needs {inputs[name].get('description', name)} (Enter skips it)"
        is_secret = bool(inputs[name].get("password"))
        if value := ask(one_line(question), hidden=is_secret):
            values[name if is_secret else placeholders.INPUT + name] = value
    return replace(proposal, saved=replace(proposal.saved, config=replace(config, values=values)))


def _nothing_new(found: ImportPlan, files: list[Path], remarks: list[str], *, is_named: bool) -> Report:
    fields = _fields(found, "imported")
    if found.unchanged:
        return Report(fields, [f"Nothing new. Already there: {', '.join(found.unchanged)}.", *remarks])
    if found.problems:
        return failing(Report(fields, []), OrkasError("bad_config", "\n".join(remarks)))
    if not files:
        return Report(fields, ["No agent's config was found. Give a file, or use `orkas mcp add`.", *remarks])
    where = ", ".join(map(str, files))
    report = Report(fields, remarks if is_named else [f"No servers were found in {where}.", *remarks])
    return failing(
        report, OrkasError("no_servers", f"No servers to import were found in {where}.") if is_named else None
    )


def _problem(problem: ImportProblem) -> str:
    return f"Skipped {f'{problem.name!r} in ' * (problem.name is not None)}{problem.path}: {problem.reason}"


def _others(read: list[Path]) -> list[str]:
    files = [file for file in projects_configs(Path.cwd()) if file not in read]
    return [
        f"This folder has a config too: orkas mcp import {shlex.quote(os.path.relpath(each))}"
        for each in files
    ]


def _fields(found: ImportPlan, key: str) -> dict[str, object]:
    listed = [
        {
            "id": each.id,
            "transport": each.saved.config.transport,
            "enabled": each.enabled,
            "path": each.entry.file,
            "config": described(each.saved.config),
            "needs": placeholders.needed_by(each.saved.config),
        }
        for each in found.proposals
    ]
    return {key: listed, "unchanged": found.unchanged, "problems": [*map(asdict, found.problems)]}
