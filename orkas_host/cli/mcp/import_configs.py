"""`orkas mcp import`."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import click

from orkas_host.base.errors import ConsentNeededError, OrkasError
from orkas_host.base.secret_input import ask
from orkas_host.base.terminal import Report, can_ask, confirm, prints_report, report_with_error
from orkas_host.base.text import one_line, pluralize
from orkas_host.cli.shared.vault import open_connectors
from orkas_host.connectors import placeholders
from orkas_host.connectors.display import describe_changes, describe_config
from orkas_host.connectors.importing.discovery import find_project_configs, find_user_configs
from orkas_host.connectors.importing.plan import ImportCandidate, ImportPlan, ImportProblem
from orkas_host.connectors.user_input import config_warnings
from orkas_host.operations import connector_import

_STILL_THERE = "Nothing was taken out of those configs. Remove the entries there, so that agents use these."


@click.command("import")
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--only", multiple=True, metavar="NAME", help="Only the server of this name. May be repeated.")
@click.option("--yes", "-y", is_flag=True, help="Import them without asking.")
@prints_report
def import_command(file: Path | None, only: tuple[str, ...], yes: bool) -> Report:
    """Import the MCP servers from your agents' configs, or from FILE. Those files are not changed.

    It reads Claude Code, Claude Desktop, Codex, Cursor, Gemini CLI, OpenCode and VS Code.
    FILE may also be a server.json from an MCP registry.

    \b
    Example: orkas mcp import ~/.cursor/mcp.json
    """
    connectors = open_connectors()
    files = [file.expanduser().absolute()] if file else find_user_configs(os.environ)
    plan = connector_import.plan(connectors, files, only)
    shown = [line for candidate in plan.candidates for line in _describe_candidate(candidate)]
    notes = [*map(_describe_problem, plan.problems), *([] if file else _project_config_hints(files))]
    notes += [
        f"The file offers another way to run it: --only {shlex.quote(name)}" for name in plan.alternatives
    ]
    if not plan.candidates:
        return _nothing_new(plan, files, notes, is_named=bool(file or only))
    if not (yes or can_ask()):
        refusal = ConsentNeededError(f"Add --yes to import {pluralize(len(plan.candidates), 'connector')}.")
        return report_with_error(Report(_fields(plan, "proposed"), [*shown, *notes]), refusal)
    if not yes:
        click.echo("\n".join(map(one_line, shown)), err=True)
        confirm(f"Import {pluralize(len(plan.candidates), 'connector')}?", yes=False)
        plan.candidates, shown = [*map(_ask_for_inputs, plan.candidates)], []
    connector_import.apply(connectors, plan.candidates)
    needs = [
        f"{each.id}: {line}"
        for each in plan.candidates
        for line in config_warnings(each.id, each.saved.config)
    ]
    done = f"Imported {', '.join(candidate.id for candidate in plan.candidates)}."
    return Report(_fields(plan, "imported"), [*shown, done, *needs, *notes, _STILL_THERE])


def _describe_candidate(candidate: ImportCandidate) -> Iterator[str]:
    config = candidate.saved.config
    yield f"{candidate.id}{'' if candidate.enabled else ' (disabled)'}, from {candidate.entry.file}"
    yield from (f"  {line}" for line in describe_config(config))
    if candidate.replaces:
        yield from (
            "  It replaces the earlier import:",
            *describe_changes(describe_config(candidate.replaces), config),
        )


def _ask_for_inputs(candidate: ImportCandidate) -> ImportCandidate:
    config, inputs = candidate.saved.config, candidate.entry.inputs
    values = dict(config.values)
    for name in filter(inputs.__contains__, placeholders.required_placeholders(config)):
        question = f"{candidate.id} needs {inputs[name].get('description', name)} (Enter skips it)"
        is_secret = bool(inputs[name].get("password"))
        if value := ask(one_line(question), hidden=is_secret):
            values[name if is_secret else placeholders.INPUT + name] = value
    return replace(candidate, saved=replace(candidate.saved, config=replace(config, values=values)))


def _nothing_new(plan: ImportPlan, files: list[Path], notes: list[str], *, is_named: bool) -> Report:
    fields = _fields(plan, "imported")
    if plan.unchanged:
        return Report(fields, [f"Nothing new. Already there: {', '.join(plan.unchanged)}.", *notes])
    if plan.problems:
        return report_with_error(Report(fields, []), OrkasError("bad_config", "\n".join(notes)))
    if not files:
        return Report(fields, ["No agent's config was found. Give a file, or use `orkas mcp add`.", *notes])
    where = ", ".join(map(str, files))
    if not is_named:
        return Report(fields, [f"No servers were found in {where}.", *notes])
    error = OrkasError("no_servers", f"No servers to import were found in {where}.")
    return report_with_error(Report(fields, notes), error)


def _describe_problem(problem: ImportProblem) -> str:
    entry = "" if problem.name is None else f"{problem.name!r} in "
    return f"Skipped {entry}{problem.path}: {problem.reason}"


def _project_config_hints(read: list[Path]) -> list[str]:
    paths = (os.path.relpath(file) for file in find_project_configs(Path.cwd()) if file not in read)
    return [f"This folder has a config too: orkas mcp import {shlex.quote(path)}" for path in paths]


def _fields(plan: ImportPlan, key: str) -> dict[str, object]:
    listed = [
        {
            "id": candidate.id,
            "transport": candidate.saved.config.transport,
            "enabled": candidate.enabled,
            "path": candidate.entry.file,
            "config": describe_config(candidate.saved.config),
            "needs": placeholders.required_placeholders(candidate.saved.config),
        }
        for candidate in plan.candidates
    ]
    return {key: listed, "unchanged": plan.unchanged, "problems": [*map(asdict, plan.problems)]}
