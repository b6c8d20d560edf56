"""`orkas doctor`."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import click

from orkas_host.base.folders import Folders
from orkas_host.base.settings import BACKEND
from orkas_host.base.terminal import Report, reports
from orkas_host.cli.shared import options
from orkas_host.operations.doctor import DoctorReport, check_up

_ADVICE = (
    "bubblewrap does better: install it, as with `sudo apt install bubblewrap`. Ubuntu 24.04 also "
    "needs its AppArmor profile, bwrap-userns-restrict, from the package apparmor-profiles."
)


@click.command()
@options.workspace
@click.option("--repair", is_flag=True, help="Repair packages' records, shims and environments.")
@click.option("--yes", "-y", is_flag=True, help="Agree to any question that a repair asks.")
@reports
def doctor(workspace: Path, repair: bool, yes: bool) -> Report:
    """Try the confinement with a real script, and check your packages, rules, profile, grants and agents.

    \b
    Example: orkas doctor --repair
    """
    found = check_up(Folders.of_user(), workspace, repair=repair, yes=yes)
    wanting = [finding for finding in found.findings if not finding.is_as_wished]
    confinement = {
        "backend": found.choice.backend.name,
        "description": str(found.choice.backend),
        "passed_over": found.choice.passed_over,
        "checks": [*map(asdict, found.findings)],
        "gaps": [finding.action for finding in wanting if finding.succeeded],
        "limits": [finding.action for finding in wanting if not finding.succeeded],
    }
    failure = {"error": {"code": "unhealthy", "message": " ".join(found.problems)}} if found.problems else {}
    fields = {
        "confinement": confinement,
        "problems": found.problems,
        "notes": found.notes,
        "repaired": found.repaired,
        "connections": [*map(asdict, found.connections)],
        **failure,
    }
    return Report(fields, list(_lines(found)), status=1 if found.problems else 0)


def _lines(found: DoctorReport) -> Iterator[str]:
    yield f"Confinement: {found.choice.backend}"
    yield from (f"  Not {name}: {reason}" for name, reason in found.choice.passed_over.items())
    headings = {
        (False, True): "A script tried, and could not:",
        (True, True): "It could, as it should:",
        (True, False): "Gaps. It could:",
        (False, False): "Limits. It could not:",
    }
    for group, heading in headings.items():
        if actions := [
            each.action for each in found.findings if (each.succeeded, each.is_as_wished) == group
        ]:
            yield from ("", heading, *(f"  {action}" for action in actions))
    yield ""
    if "bubblewrap" in found.choice.passed_over and BACKEND.read(Folders.of_user()) in ("auto", "bubblewrap"):
        yield _ADVICE
    yield from (f"Connected: {each.agent}, in {each.path}" for each in found.connections if not each.fault)
    yield from (f"Repaired: {each}" for each in found.repaired)
    yield from (f"Note: {note}" for note in found.notes)
    yield from [line for each in found.problems for line in f"Problem: {each}".splitlines()] or [
        "No problems."
    ]
