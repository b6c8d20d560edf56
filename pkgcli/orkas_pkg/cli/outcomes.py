"""How the result of a change is shown."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from orkas_host.base.errors import ConsentNeededError, OrkasError, code_of, describe
from orkas_host.base.folders import Folders
from orkas_host.base.terminal import Report, failing
from orkas_host.base.text import count
from orkas_host.packages.registry import Package
from orkas_pkg.backup import note_on
from orkas_pkg.changes.apply import ChangeResult
from orkas_pkg.cli import reports

_SAME = "  Its skills, commands and dependencies stay the same."


def installed(folders: Folders, outcome: ChangeResult) -> Report:
    package, before = outcome.package, outcome.before
    at = f" at {commit[:8]}" if (commit := package.record.release.commit) else ""
    if before is None:
        headline = f"Installed {package.name}{at}, with {reports.offer(package)}:"
    else:
        added = len(package.record.release.contents.skills) - len(before.record.release.contents.skills)
        done = (
            f"Added {count(added, 'skill')} to {package.name}"
            if added
            else f"{package.name} is already installed"
        )
        state = "has" if package.record.enabled else "is disabled, and has"
        headline = f"{done}{at}. It {state} {reports.offer(package)}:"
    report = reports.details(folders, package, [headline])
    notes = [
        *(outcome.differences.lines() if outcome.differences else ()),
        *_pending(outcome),
        *reports.readiness(folders, package),
    ]
    return _finished(Report(report.fields, [*report.lines, *notes]), outcome)


def moved(folders: Folders, outcome: ChangeResult, verb: str) -> Report:
    package, before = outcome.package, outcome.before
    if before is None:
        return installed(folders, outcome)
    changes = list(outcome.differences.lines()) if outcome.differences else []
    if outcome.has_moved:
        old, new = _version(before), _version(package)
        lines = [f"{verb} {package.name} {f'at {new}' if old == new else f'from {old} to {new}'}.", *changes]
        lines += [] if changes else [_SAME]
        lines += (
            reports.command_notes(folders, package)
            if outcome.differences and outcome.differences.commands.added
            else []
        )
    elif outcome.shortfall:
        lines = [f"{package.name} stays at {_version(package)}."]
    elif outcome.differences:
        lines = [f"An update would move {package.name} on from {_version(package)}.", *(changes or [_SAME])]
    elif package.record.release.environment != before.record.release.environment:
        lines = [f"Installed the dependencies of {package.name}, at {_version(package)}."]
        lines += reports.command_notes(folders, package)
    else:
        ref = package.record.release.origin.ref
        lines = [f"{package.name} is up to date{f' with {ref}' if ref else ''}, at {_version(package)}."]
    lines += _pending(outcome)
    fields = {
        **reports.details(folders, package, []).fields,
        "updated": outcome.has_moved,
        "previous_commit": before.record.release.commit if outcome.has_moved else None,
        "changes": outcome.differences and asdict(outcome.differences),
    }
    return _finished(Report(fields, lines), outcome)


def with_dependencies(folders: Folders, outcome: ChangeResult) -> Report:
    package = outcome.package
    if outcome.shortfall and package == outcome.before:
        lines = []
    elif not package.record.declarations:
        lines = [f"{package.name} has no dependencies. To add one: orkas pkg deps {package.name} --add PKG"]
    else:
        already = (
            "already " if outcome.before and outcome.before.record.release == package.record.release else ""
        )
        lines = [] if outcome.shortfall else [f"The dependencies of {package.name} are {already}installed."]
    if package != outcome.before:
        lines += [*reports.commands(package), *reports.command_notes(folders, package)]
    return _finished(Report(reports.details(folders, package, []).fields, lines), outcome)


def plainly(outcome: ChangeResult, *lines: str) -> Report:
    return _finished(Report(reports.summary(outcome.package), () if outcome.is_refused else lines), outcome)


def removed(name: str, kept: Sequence[Path]) -> Report:
    return with_kept(Report({"name": name}, [f"Removed {name}."]), kept)


def with_kept(report: Report, kept: Sequence[Path]) -> Report:
    fields = {**report.fields, "kept": kept[0] if kept else None, "also_kept": list(kept[1:])}
    return Report(fields, [*report.lines, *map(note_on, kept)])


def of_each(failure: Mapping[str, object] = {}, **lists: Mapping[str, Callable[[], Report]]) -> Report:
    """Each list has a task for each name. One that fails stops no other, and has the fields of `failure`."""
    results = [
        (key, name, _attempt(name, task, failure)) for key in lists for name, task in lists[key].items()
    ]
    fields = {key: [result.fields for kind, _, result in results if kind == key] for key in lists}
    lines = [line for *_, result in results for line in result.lines]
    report = Report(fields, lines or [f"There are no {' or '.join(lists)}."])
    if failed := [name for _, name, result in results if result.status == 1]:
        return failing(report, OrkasError("partly_failed", f"Failed: {', '.join(failed)}"))
    if waiting := [name for _, name, result in results if result.status]:
        return failing(report, ConsentNeededError(f"Waiting for consent: {', '.join(waiting)}"))
    return report


def _attempt(name: str, task: Callable[[], Report], failure: Mapping[str, object]) -> Report:
    try:
        return task()
    except (OrkasError, OSError) as error:
        named = OrkasError(code_of(error), f"{name}: {describe(error)}")
        return failing(Report({"name": name, **failure}, []), named)


def _finished(report: Report, outcome: ChangeResult) -> Report:
    return failing(with_kept(report, list(dict.fromkeys(outcome.kept))), outcome.shortfall)


def _pending(outcome: ChangeResult) -> list[str]:
    return [] if outcome.shortfall else reports.dependency_notes(outcome.package)


def _version(package: Package) -> str:
    return package.record.release.version[:8]
