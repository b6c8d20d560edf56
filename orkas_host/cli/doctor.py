"""`orkas doctor`."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import click

from orkas_host.base.folders import Folders
from orkas_host.base.settings import BACKEND
from orkas_host.base.terminal import Report, prints_report
from orkas_host.cli.shared import options
from orkas_host.operations.doctor import DoctorReport, run_checks

_BUBBLEWRAP_ADVICE = (
    "bubblewrap does better: install it, as with `sudo apt install bubblewrap`. Ubuntu 24.04 also "
    "needs its AppArmor profile, bwrap-userns-restrict, from the package apparmor-profiles."
)


@click.command()
@options.workspace
@click.option("--repair", is_flag=True, help="Repair packages' records, shims and environments.")
@click.option("--yes", "-y", is_flag=True, help="Agree to any question that a repair asks.")
@prints_report
def doctor(workspace: Path, repair: bool, yes: bool) -> Report:
    """Check your setup: test the sandbox with a real script, and check packages, rules, grants and agents.

    \b
    Example: orkas doctor --repair
    """
    report = run_checks(Folders.for_user(), workspace, repair=repair, yes=yes)
    shortfalls = [finding for finding in report.findings if not finding.is_as_expected]
    confinement = {
        "backend": report.choice.backend.name,
        "description": str(report.choice.backend),
        "passed_over": report.choice.passed_over,
        "checks": [*map(asdict, report.findings)],
        "gaps": [finding.action for finding in shortfalls if finding.succeeded],
        "limits": [finding.action for finding in shortfalls if not finding.succeeded],
        "not_tried": [finding.action for finding in report.findings if not finding.tried],
    }
    fields: dict[str, object] = {
        "confinement": confinement,
        "problems": report.problems,
        "notes": report.notes,
        "repaired": report.repaired,
        "connections": [*map(asdict, report.connections)],
    }
    if report.problems:
        fields["error"] = {"code": "unhealthy", "message": " ".join(report.problems)}
    return Report(fields, list(_lines(report)), status=1 if report.problems else 0)


def _lines(report: DoctorReport) -> Iterator[str]:
    yield f"Confinement: {report.choice.backend}"
    yield from (f"  Not {name}: {reason}" for name, reason in report.choice.passed_over.items())
    headings = {
        (False, True): "A script tried, and could not:",
        (True, True): "It could, as it should:",
        (True, False): "Gaps. It could:",
        (False, False): "Limits. It could not:",
    }
    tried = [each for each in report.findings if each.tried]
    lists = {
        heading: [each for each in tried if (each.succeeded, each.is_as_expected) == group]
        for group, heading in headings.items()
    }
    lists["Not tried, since it fails here even unconfined:"] = [
        each for each in report.findings if not each.tried
    ]
    for heading, findings in lists.items():
        if findings:
            yield from ("", heading, *(f"  {each.action}" for each in findings))
    yield ""
    yield from summary(report)


def summary(report: DoctorReport) -> Iterator[str]:
    lacks_bubblewrap = "bubblewrap" in report.choice.passed_over
    if lacks_bubblewrap and BACKEND.read(Folders.for_user()) in ("auto", "bubblewrap"):
        yield _BUBBLEWRAP_ADVICE
    yield from (f"Connected: {each.agent}, in {each.path}" for each in report.connections if not each.fault)
    yield from (f"Repaired: {each}" for each in report.repaired)
    yield from (f"Note: {note}" for note in report.notes)
    problems = [line for problem in report.problems for line in f"Problem: {problem}".splitlines()]
    yield from problems or ["No problems."]
