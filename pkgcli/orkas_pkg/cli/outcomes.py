"""Turn the result of a change into a report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from orkas_host.base.errors import ConsentNeededError, OrkasError, code_of, describe_error
from orkas_host.base.terminal import Report, report_with_error
from orkas_host.base.text import pluralize
from orkas_host.packages.registry import Package
from orkas_pkg.backup import backup_message
from orkas_pkg.changes.apply import ChangeResult
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.cli import reports

_SAME = "  Its skills, commands and dependencies stay the same."


def installed(context: ChangeContext, result: ChangeResult) -> Report:
    folders, package, before = context.folders, result.package, result.before
    at = f" at {_version(package)}" if package.record.release.pinned else ""
    if before is None:
        headline = f"Installed {package.name}{at}, with {reports.contents_summary(package)}"
    else:
        added = len(package.record.release.contents.skills) - len(before.record.release.contents.skills)
        done = f"{package.name} is already installed"
        if added:
            done = f"Added {pluralize(added, 'skill')} to {package.name}"
        state = "has" if package.record.enabled else "is disabled, and has"
        headline = f"{done}{at}. It {state} {reports.contents_summary(package)}"
    report = reports.details(folders, package, [])
    headline += ":" if report.lines and report.lines[0].startswith(" ") else "."
    notes = [
        *(result.differences.lines() if result.differences else ()),
        *_dependency_notes(result),
        *reports.readiness(folders, package),
        *_plugin_notes(context, result),
    ]
    return _with_error(Report(report.fields, [headline, *report.lines, *notes]), result)


def moved(context: ChangeContext, result: ChangeResult, verb: str) -> Report:
    folders, package, before = context.folders, result.package, result.before
    if before is None:
        return installed(context, result)
    changes = list(result.differences.lines()) if result.differences else []
    if result.has_moved:
        old, new = _version(before), _version(package)
        lines = [f"{verb} {package.name} {f'at {new}' if old == new else f'from {old} to {new}'}."]
        lines += changes or [_SAME]
        if result.differences and result.differences.commands.added:
            lines += reports.command_notes(folders, package)
    elif result.error:
        lines = [f"{package.name} stays at {_version(package)}."]
    elif result.differences:
        lines = [f"An update would move {package.name} on from {_version(package)}.", *(changes or [_SAME])]
    elif package.record.release.environment != before.record.release.environment:
        lines = [f"Installed the dependencies of {package.name}, at {_version(package)}."]
        lines += reports.command_notes(folders, package)
    else:
        ref = package.record.release.origin.ref
        lines = [f"{package.name} is up to date{f' with {ref}' if ref else ''}, at {_version(package)}."]
    lines += [*_dependency_notes(result), *_plugin_notes(context, result)]
    fields = {
        **reports.details(folders, package, []).fields,
        "updated": result.has_moved,
        "previous_commit": before.record.release.commit if result.has_moved else None,
        "changes": result.differences and asdict(result.differences),
    }
    return _with_error(Report(fields, lines), result)


def with_dependencies(context: ChangeContext, result: ChangeResult) -> Report:
    folders, package = context.folders, result.package
    if (result.error and package == result.before) or (
        package.connectors and not package.record.declarations
    ):
        lines = []
    elif not package.record.declarations:
        lines = [f"{package.name} has no dependencies. To add one: orkas pkg deps {package.name} --add PKG"]
    else:
        is_same = result.before and result.before.record.release == package.record.release
        already = "already " if is_same else ""
        lines = [] if result.error else [f"The dependencies of {package.name} are {already}installed."]
    if package != result.before:
        lines += [*reports.commands(package), *reports.command_notes(folders, package)]
    lines += [*reports.connectors(package), *_plugin_notes(context, result)]
    return _with_error(Report(reports.details(folders, package, []).fields, lines), result)


def with_message(result: ChangeResult, *lines: str) -> Report:
    return _with_error(Report(reports.summary(result.package), () if result.is_refused else lines), result)


def removed(name: str, kept: Sequence[Path]) -> Report:
    return with_kept(Report({"name": name}, [f"Removed {name}."]), kept)


def with_kept(report: Report, kept: Sequence[Path]) -> Report:
    fields = {**report.fields, "kept": kept[0] if kept else None, "also_kept": list(kept[1:])}
    return Report(fields, [*report.lines, *map(backup_message, kept)])


def run_all(failure: Mapping[str, object] = {}, **lists: Mapping[str, Callable[[], Report]]) -> Report:
    """Run every task and join the reports. One that fails stops no other, and gets `failure`'s fields."""
    results = [
        (key, name, _attempt(name, task, failure)) for key in lists for name, task in lists[key].items()
    ]
    fields = {key: [result.fields for kind, _, result in results if kind == key] for key in lists}
    lines = [line for *_, result in results for line in result.lines]
    report = Report(fields, lines or [f"There are no {' or '.join(lists)}."])
    if failed := [name for _, name, result in results if result.status == 1]:
        return report_with_error(report, OrkasError("partly_failed", f"Failed: {', '.join(failed)}"))
    if waiting := [name for _, name, result in results if result.status]:
        return report_with_error(report, ConsentNeededError(f"Waiting for consent: {', '.join(waiting)}"))
    return report


def _attempt(name: str, task: Callable[[], Report], failure: Mapping[str, object]) -> Report:
    try:
        return task()
    except (OrkasError, OSError) as error:
        named = OrkasError(code_of(error), f"{name}: {describe_error(error)}")
        return report_with_error(Report({"name": name, **failure}, []), named)


def _with_error(report: Report, result: ChangeResult) -> Report:
    return report_with_error(with_kept(report, list(dict.fromkeys(result.kept))), result.error)


def _plugin_notes(context: ChangeContext, result: ChangeResult) -> list[str]:
    """Ask for the settings that a change has brought, and say what its connectors need."""
    package, contents = result.package, result.package.record.release.contents
    was = result.before and (result.before.connectors, result.before.record.release.contents.settings)
    if (
        result.error
        or not (package.connectors or contents.settings)
        or was == (package.connectors, contents.settings)
    ):
        return []
    from orkas_pkg.cli.settings import complete_settings  # Slow to import.

    return complete_settings(context, package)


def _dependency_notes(result: ChangeResult) -> list[str]:
    return [] if result.error else reports.dependency_notes(result.package)


def _version(package: Package) -> str:
    return package.record.release.shown()
