"""`orkas mcp import`."""

import os
import shlex
from pathlib import Path

import click

from orkas_host.base.errors import OrkasError
from orkas_host.base.terminal import Report, agree_to, prints_report, report_with_error
from orkas_host.base.text import pluralize
from orkas_host.cli.mcp import import_steps
from orkas_host.cli.shared.vault import open_connectors
from orkas_host.connectors.importing.discovery import find_project_configs, find_user_configs
from orkas_host.connectors.importing.plan import ImportPlan
from orkas_host.operations import agent_connections, connector_import, server_moves

_STILL_THERE = "Your agents still have those servers. To take out each one that works here, add --move."
_MOVED = "Restart those agents. To put a server back: orkas mcp export NAME --to AGENT"


@click.command("import")
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--only", multiple=True, metavar="NAME", help="Only the server of this name. May be repeated.")
@click.option("--move", is_flag=True, help="Try each server, and take it out of its config if it works.")
@import_steps.allow_http_option
@click.option("--yes", "-y", is_flag=True, help="Import them without asking.")
@prints_report
def import_command(
    file: Path | None, only: tuple[str, ...], move: bool, allow_http: bool, yes: bool
) -> Report:
    """Import the MCP servers from your agents' configs, or from FILE. Only --move changes those files.

    It reads Claude Code, Claude Desktop, Cline, Codex, Copilot CLI, Cursor, Gemini CLI, OpenCode, VS Code,
    Windsurf and Zed. FILE may also be a server.json from an MCP registry.

    \b
    Examples: orkas mcp import --move
              orkas mcp import ~/.cursor/mcp.json
    """
    connectors = open_connectors(with_project=False)
    files = [Path(os.path.abspath(file.expanduser()))] if file else [*find_user_configs(os.environ)]
    plan = connector_import.plan(connectors, files, only, allow_http=allow_http)
    notes = [
        *map(import_steps.describe_problem, plan.problems),
        *([] if file else _project_config_hints(files)),
    ]
    notes += [
        f"The file offers another way to run it: --only {shlex.quote(name)}" for name in plan.alternatives
    ]
    shown = [*import_steps.describe_plan(plan, move=move)]
    if not (shown or (move and plan.servers)):
        return _nothing_new(plan, files, notes, is_named=bool(file or only))
    if move:
        working = agent_connections.working(connectors.folders)
        agents = (agent for agent in server_moves.agents_losing_servers(plan) if agent not in working)
        shown += [f"Connect {agent}, so that it keeps them." for agent in agents]
    question = f"Import {pluralize(len(plan.candidates), 'connector')}?" if plan.candidates else "Do this?"
    if shown and (refusal := agree_to(shown, question, yes=yes)):
        return report_with_error(Report(import_steps.fields(plan, "proposed"), [*shown, *notes]), refusal)
    done = import_steps.carry_out(connectors, plan, move=move, asks=not yes)
    is_still_there = not move and server_moves.agents_losing_servers(plan)
    last = [_STILL_THERE] if is_still_there else [_MOVED] if done.fields.get("moved") else []
    return Report(done.fields, [*(shown if yes else ()), *done.lines, *notes, *last])


def _nothing_new(plan: ImportPlan, files: list[Path], notes: list[str], *, is_named: bool) -> Report:
    fields = import_steps.fields(plan, "imported")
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


def _project_config_hints(read: list[Path]) -> list[str]:
    paths = (os.path.relpath(file) for file in find_project_configs(Path.cwd()) if file not in read)
    return [f"This folder has a config too: orkas mcp import {shlex.quote(path)}" for path in paths]
