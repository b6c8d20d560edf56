"""Showing an import's plan and carrying it out, for `orkas mcp import` and `orkas setup`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

import click

from orkas_host.base.secret_input import ask
from orkas_host.base.terminal import Report, can_ask
from orkas_host.base.text import one_line
from orkas_host.cli.shared.unlocking import with_unlocked_service
from orkas_host.connectors import placeholders
from orkas_host.connectors.display import describe_changes, describe_config
from orkas_host.connectors.importing.found_servers import ImportProblem
from orkas_host.connectors.importing.plan import ImportCandidate, ImportPlan
from orkas_host.connectors.store import Connectors
from orkas_host.connectors.user_input import config_warnings
from orkas_host.operations import connector_import, server_moves
from orkas_host.operations.server_moves import ServerPlace
from orkas_host.safety.permissions.rules import parse_rules

allow_http_option = click.option(
    "--allow-http", is_flag=True, help="Accept plain http to a host other than this machine."
)


def describe_plan(plan: ImportPlan, *, move: bool) -> Iterator[str]:
    """Yield what the import would change, which may be nothing."""
    for candidate in plan.candidates:
        yield from _describe_candidate(candidate)
    for rule in parse_rules(plan.rules, None):
        yield f"Add a rule, as in your agent's own settings: {rule}"
    movable = [place for place in server_moves.planned(plan) if move and not place.problem]
    for file, names in _names_by_file(movable).items():
        yield f"Try these servers, and take those that work out of {file}: {names}."


def carry_out(connectors: Connectors, plan: ImportPlan, *, move: bool, asks: bool) -> Report:
    if asks:
        plan.candidates = [*map(_ask_for_inputs, plan.candidates)]
    connector_import.apply(connectors, plan)
    lines = [f"Imported {', '.join(each.id for each in plan.candidates)}."] if plan.candidates else []
    for each in plan.candidates:
        lines += [f"{each.id}: {line}" for line in config_warnings(each.id, each.saved.config)]
    if not (move and plan.servers):
        return Report(fields(plan, "imported"), lines)
    click.echo("Trying the servers. One that has to be downloaded takes a while.", err=True)
    failures = with_unlocked_service(lambda each: server_moves.try_servers(each, plan, can_ask=can_ask()))
    places = server_moves.move(connectors, plan, failures)
    moved, left = [each for each in places if not each.problem], [each for each in places if each.problem]
    lines += [f"Moved out of {file}: {names}." for file, names in _names_by_file(moved).items()]
    lines += [
        line for each in left for line in f"{each.name} stays in {each.path}. {each.problem}".splitlines()
    ]
    return Report(
        fields(plan, "imported") | {"moved": [*map(asdict, moved)], "left": [*map(asdict, left)]}, lines
    )


def describe_problem(problem: ImportProblem) -> str:
    entry = "" if problem.name is None else f"{problem.name!r} in "
    return f"Skipped {entry}{problem.path}: {problem.reason}"


def fields(plan: ImportPlan, key: str) -> dict[str, object]:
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
    problems = [*map(asdict, plan.problems)]
    return {key: listed, "unchanged": plan.unchanged, "problems": problems, "rules": plan.rules}


def _names_by_file(places: Sequence[ServerPlace]) -> dict[str, str]:
    files = dict.fromkeys(place.path for place in places)
    return {str(file): ", ".join(each.name for each in places if each.path == file) for file in files}


def _describe_candidate(candidate: ImportCandidate) -> Iterator[str]:
    config = candidate.saved.config
    yield f"{candidate.id}{'' if candidate.enabled else ' (disabled)'}, from {candidate.entry.file}"
    yield from (f"  {line}" for line in describe_config(config))
    if candidate.replaces:
        yield "  It replaces the earlier import:"
        yield from describe_changes(describe_config(candidate.replaces), config)


def _ask_for_inputs(candidate: ImportCandidate) -> ImportCandidate:
    config, inputs = candidate.saved.config, candidate.entry.inputs
    values = dict(config.values)
    for name in filter(inputs.__contains__, placeholders.required_placeholders(config)):
        question = f"{candidate.id} needs {inputs[name].get('description', name)} (Enter skips it)"
        is_secret = bool(inputs[name].get("password"))
        if value := ask(one_line(question), hidden=is_secret):
            values[name if is_secret else placeholders.INPUT + name] = value
    return replace(candidate, saved=replace(candidate.saved, config=replace(config, values=values)))
