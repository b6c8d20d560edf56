"""`orkas setup`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import click

from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.folders import Folders
from orkas_host.base.terminal import Report, agree_to, prints_report, report_with_error
from orkas_host.base.text import one_line, pluralize
from orkas_host.cli import doctor, embeddings
from orkas_host.cli.mcp import import_steps
from orkas_host.cli.shared.vault import open_connectors
from orkas_host.connectors.importing.discovery import find_user_configs
from orkas_host.connectors.importing.plan import ImportPlan
from orkas_host.operations import agent_connections, connector_import
from orkas_host.operations import setup as operation
from orkas_host.operations.doctor import run_checks
from orkas_host.operations.setup import SetupPlan
from orkas_host.packages import custom_skills, shell_path
from orkas_host.packages.library import Library
from orkas_host.providers.embeddings import local
from orkas_host.providers.embeddings.choice import DEFAULT_MODEL
from orkas_skills.errors import SkillError

_NO_AGENT = "No agent was found. Once you have installed one, run this again."
_NO_EXTRA = "To search by meaning, install orkas-host with its extra `vectors`, and run this again."


@dataclass
class _Outcome:
    lines: list[str] = field(default_factory=list)
    fields: dict[str, object] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Agree to the plan and to its offers.")
@click.option("--no-servers", is_flag=True, help="Leave the agents' MCP servers where they are.")
@click.option("--no-skills", is_flag=True, help="Copy none of the agents' own skills.")
@click.option("--no-model", is_flag=True, help="Download no model for searches.")
@click.option("--no-path", is_flag=True, help="Leave your shell's start-up file alone.")
@import_steps.allow_http_option
@prints_report
def setup(
    yes: bool, no_servers: bool, no_skills: bool, no_model: bool, no_path: bool, allow_http: bool
) -> Report:
    """Connect your agents, move their MCP servers here, and check the result. It shows its plan first.

    Run it again whenever you have added an agent or a server. `orkas uninstall` undoes it.

    \b
    Example: orkas setup
    """
    connectors = open_connectors(with_project=False)
    plan = operation.plan(folders := connectors.folders)
    notes = [
        *([] if plan.found else [_NO_AGENT]),
        *([_NO_EXTRA] if plan.lacks_model and not local.has_extra() else []),
    ]
    plan = replace(
        plan,
        skills=[] if no_skills else plan.skills,
        lacks_model=plan.lacks_model and local.has_extra() and not no_model,
        start_up_file=None if no_path else plan.start_up_file,
    )
    files = [] if no_servers else [*find_user_configs(os.environ)]
    servers = connector_import.plan(connectors, files, (), allow_http=allow_http)
    steps = [*_steps(plan, servers)]
    if steps and (refusal := agree_to(steps, "Set this up?", yes=yes)):
        proposed = asdict(plan) | import_steps.fields(servers, "servers")
        return report_with_error(Report({"proposed": proposed}, [*steps, *notes]), refusal)
    outcome = _Outcome([*steps, ""] if yes and steps else [])
    _connect(folders, plan, outcome)
    with _step(outcome.failures, "The servers were not moved"):
        report = import_steps.carry_out(connectors, servers, move=True, asks=not yes)
        outcome.lines += [*report.lines, *map(import_steps.describe_problem, servers.problems)]
        outcome.fields |= report.fields
    _take_offers(folders, plan, outcome, yes)
    _add_to_path(folders, plan, outcome)
    return _report(folders, outcome, notes)


def _steps(plan: SetupPlan, servers: ImportPlan) -> Iterator[str]:
    yield from (f"Connect {agent}, in {file}." for agent, file in plan.to_connect.items())
    yield from import_steps.describe_plan(servers, move=True)
    if plan.start_up_file:
        yield f"Put the commands that you install on your PATH, in {plan.start_up_file}."
    if plan.skills:
        yield f"Offer to copy these skills, so that every agent has them: {', '.join(plan.skills)}."
    if plan.lacks_model:
        yield f"Offer to download {DEFAULT_MODEL}, so that searches match by meaning."


@contextmanager
def _step(failures: list[str], what: str) -> Iterator[None]:
    """Record a step's failure, so that the other steps still run."""
    try:
        yield
    except (OrkasError, OSError, SkillError) as error:
        failures.append(f"{what}: {describe_error(error)}")


def _connect(folders: Folders, plan: SetupPlan, outcome: _Outcome) -> None:
    outcome.fields["connected"] = connected = list[str]()
    for agent in plan.to_connect:
        with _step(outcome.failures, f"{agent} was not connected"):
            agent_connections.ensure_connected(folders, agent)
            connected.append(agent)


def _take_offers(folders: Folders, plan: SetupPlan, outcome: _Outcome, yes: bool) -> None:
    """Nothing else depends on these, so their failures are only reported."""

    def agrees(question: str) -> bool:
        return yes or click.confirm(one_line(question), default=True, err=True)

    outcome.fields["skills"] = copied = list[str]()
    if plan.skills and agrees(f"Copy {pluralize(len(plan.skills), 'skill')} for every agent?"):
        library = Library(folders, os.environ)
        for skill in plan.skills:
            with _step(outcome.lines, f"The skill {skill} was not copied"):
                custom_skills.adopt(library, skill, force=False)
                copied.append(skill)
        outcome.lines.append(f"Copied {pluralize(len(copied), 'skill')} to {folders.custom_skills}.")
    if plan.lacks_model and agrees("Download the model for searches?"):
        with _step(outcome.lines, "Searches still match words alone"):
            outcome.lines += embeddings.switch_to(folders, DEFAULT_MODEL, None).lines


def _add_to_path(folders: Folders, plan: SetupPlan, outcome: _Outcome) -> None:
    if file := plan.start_up_file:
        with _step(outcome.failures, "The PATH was not changed"):
            shell_path.add_to_path(folders, file)
            outcome.lines.append(f"A new terminal has the commands that you install, by {file}.")


def _report(folders: Folders, outcome: _Outcome, notes: list[str]) -> Report:
    checks = run_checks(folders, Path.cwd())
    fields = outcome.fields | {"problems": checks.problems, "notes": [*notes, *checks.notes]}
    last = "Restart any agent that is running. To undo all this: orkas uninstall"
    lines = [
        *outcome.lines,
        *notes,
        "",
        f"Confinement: {checks.choice.backend}",
        *doctor.summary(checks),
        last,
    ]
    failure = OrkasError("setup_failed", "\n".join(outcome.failures)) if outcome.failures else None
    return report_with_error(Report(fields, lines), failure)
