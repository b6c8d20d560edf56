"""Define the commands of `orkas-pkg` that update, verify, repair, lock and sync packages."""

from dataclasses import asdict
from functools import partial
from pathlib import Path

import click

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.terminal import Report, prints_report, report_with_error
from orkas_host.base.text import pluralize
from orkas_host.dependencies.dependency import INTERPRETER
from orkas_host.packages.registry import Package, Registry
from orkas_pkg import backup, lockfile
from orkas_pkg import sync as syncing
from orkas_pkg.cli import options, outcomes
from orkas_pkg.cli.recording import recorded
from orkas_pkg.cli.skill_deps import prepare_skills, remove_from_skills
from orkas_pkg.dependencies import install_dependencies
from orkas_pkg.doctor import Doctor
from orkas_pkg.markets.store import Markets
from orkas_pkg.sources.parse import parse
from orkas_pkg.updates import Updates

MAX_NAMED = 50

_lock_file = click.argument(
    "file", type=click.Path(dir_okay=False, path_type=Path), default=lockfile.DEFAULT_NAME
)


@click.command()
@options.package
@click.option("--skill", "skills", multiple=True, help="Install only what this skill needs. May be repeated.")
@click.option("--add", multiple=True, metavar="PKG", help="Add a dependency: pypdf, 'pillow>=10', npm:docx.")
@click.option("--remove", "drop", multiple=True, metavar="PKG", help="Remove a dependency that you added.")
@click.option("--python", metavar="VERSION", help="Use this Python, such as 3.12, until `--remove python`.")
@click.option("--rebuild", is_flag=True, help="Reinstall everything, at the newest allowed versions.")
@options.yes
@prints_report
@recorded
def deps(
    name: str,
    skills: tuple[str, ...],
    add: tuple[str, ...],
    drop: tuple[str, ...],
    python: str | None,
    rebuild: bool,
    yes: bool,
) -> Report:
    """Show a package's dependencies and servers, and install them once you agree.

    \b
    Examples: orkas pkg deps files-to-prompt
              orkas pkg deps anthropics-skills --skill pdf
    """
    context = options.current_context(yes=yes)
    add += (f"{INTERPRETER}=={python.removeprefix(INTERPRETER)}.*",) if python else ()
    if skills and drop:
        if add or rebuild:
            raise click.UsageError("With --skill, run --remove without --add, --python or --rebuild.")
        return remove_from_skills(context, name, skills, drop)
    if skills:
        return prepare_skills(context, name, skills, add, rebuild=rebuild)
    result = install_dependencies(context, name, add, drop, rebuild=rebuild)
    return outcomes.with_dependencies(context, result)


@click.command()
@options.packages
@prints_report
def outdated(names: tuple[str, ...]) -> Report:
    """Show which packages have a newer version. It exits 1 if a source cannot be reached.

    \b
    Example: orkas pkg outdated
    """
    context = options.current_context()
    updates = Updates(context)

    def check(name: str) -> Report:
        package = Registry(context.folders).get(name)
        found = updates.check(package)
        version, latest, shown = package.record.release.version, found.latest, package.record.release.shown
        status = "outdated" if not found.is_current else "pinned" if found.is_pinned else "current"
        move = f"{shown()} -> {shown(latest)}" if version != latest else "its listing has changed"
        messages = {
            "outdated": f"{move}. To update: orkas pkg update {name}",
            "pinned": f"pinned to {shown()}",
            "current": "up to date",
        }
        fields = {"name": name, "status": status, "commit": version, "latest": latest}
        return Report(fields, [f"{name}: {messages[status]}"])

    tasks = {name: partial(check, name) for name in _names_or_all(context.folders, names)}
    return outcomes.run_all({"status": "failed"}, packages=tasks)


@click.command()
@options.packages
@click.option("--ref", help="Follow this branch, tag or commit from now on. HEAD is the default branch.")
@click.option("--dry-run", is_flag=True, help="Only show what would change.")
@click.option("--force", is_flag=True, help="Install a fresh copy even if there is no newer version.")
@options.yes
@options.no_deps
@prints_report
@recorded
def update(
    names: tuple[str, ...], ref: str | None, dry_run: bool, force: bool, yes: bool, no_deps: bool
) -> Report:
    """Update some packages, or all of them. If anything fails, the old version keeps working.

    \b
    Example: orkas pkg update files-to-prompt
    """
    context = options.current_context(yes=yes, no_deps=no_deps)
    updates = Updates(context)

    def one(name: str) -> Report:
        result = updates.update(name, ref, force=force, dry_run=dry_run)
        return outcomes.moved(context, result, "Updated")

    if len(names) == 1:
        return one(names[0])
    if ref:
        raise click.UsageError("--ref needs the name of one package")
    tasks = {name: partial(one, name) for name in _names_or_all(context.folders, names)}
    return outcomes.run_all(packages=tasks)


@click.command()
@options.package
@options.yes
@options.no_deps
@prints_report
@recorded
def rollback(name: str, yes: bool, no_deps: bool) -> Report:
    """Go back to the version before the last update. A second rollback undoes the first.

    \b
    Example: orkas pkg rollback files-to-prompt
    """
    context = options.current_context(yes=yes, no_deps=no_deps)
    result = Updates(context).roll_back(name)
    return outcomes.moved(
        context, result, f"Rolled {'back' if result.package.record.is_rolled_back else 'forward'}"
    )


@click.command()
@options.packages
@prints_report
def verify(names: tuple[str, ...]) -> Report:
    """Show which files of a package, or of all, differ from what was installed. It exits 1 if any do.

    \b
    Example: orkas pkg verify files-to-prompt
    """
    folders = Folders.for_user()
    tasks = {name: partial(_verify, folders, name) for name in _names_or_all(folders, names)}
    return outcomes.run_all(packages=tasks)


@click.command()
@_lock_file
@prints_report
def lock(file: Path) -> Report:
    """Write your packages' sources, commits and skills to FILE (default: orkas-lock.json).

    \b
    Example: orkas pkg lock orkas-lock.json
    """
    pins = lockfile.write_lock(options.current_context(), file).packages
    local = [pin.name for pin in pins if pin.source.startswith(("/", "file:"))]
    locked = pluralize(len(pins), "package")
    lines = [f"Locked {locked} in {file}. On another machine: orkas pkg sync {file.name}"]
    lines += [f"These need the same local folder there: {', '.join(local)}"] if local else []
    return Report({"path": file.absolute(), "packages": [pin.name for pin in pins], "local": local}, lines)


@click.command()
@_lock_file
@options.yes
@options.no_deps
@prints_report
def sync(file: Path, yes: bool, no_deps: bool) -> Report:
    """Install the packages in the lock file FILE (default: orkas-lock.json). Nothing is removed.

    \b
    Example: orkas pkg sync orkas-lock.json
    """
    context, locked = options.current_context(yes=yes, no_deps=no_deps), lockfile.read_lock(file)
    markets = Markets(context)

    def add(pin: lockfile.MarketPin) -> Report:
        markets.add(parse(pin.source), pin.ref, pin.name)
        return Report({"name": pin.name}, [f"Added the marketplace {pin.name}."])

    def one(pin: lockfile.Pin) -> Report:
        return outcomes.moved(context, syncing.sync(context, pin), "Moved")

    report = outcomes.run_all(
        markets={pin.name: partial(add, pin) for pin in locked.markets if pin.name not in markets.names()},
        packages={pin.name: partial(one, pin) for pin in locked.packages},
    )
    others = sorted(set(Registry(context.folders).names()) - {pin.name for pin in locked.packages})
    note = [f"Not in the lock file, and left as they are: {', '.join(others)}"] if others else []
    return Report({**report.fields, "others": others}, [*report.lines, *note], report.status)


@click.command()
@click.option("--repair", is_flag=True, help="Repair the problems too, where that is possible.")
@options.yes
@prints_report
def doctor(repair: bool, yes: bool) -> Report:
    """Check packages for damaged files, commands and environments. `orkas doctor` does this too.

    \b
    Example: orkas pkg doctor --repair
    """
    found = Doctor(options.current_context(yes=yes), repair=repair).run()
    lines = [
        *(f"Repaired: {each}" for each in found.repaired),
        *map(backup.backup_message, found.kept),
        *(f"Note: {note}" for note in found.notes),
    ]
    if not found.problems:
        return Report(asdict(found), [*lines, "No problems."])
    error = OrkasError("unhealthy", "\n".join(f"Problem: {problem}" for problem in found.problems))
    return report_with_error(Report(asdict(found), lines), error)


def _names_or_all(folders: Folders, names: tuple[str, ...]) -> list[str]:
    registry = Registry(folders)
    return [registry.folder_of(name).name for name in names] or registry.names()


def _verify(folders: Folders, name: str) -> Report:
    package = Registry(folders).get(name)
    edits = _local_edits(package)
    found = [f"  {kind}: {path}" for kind, paths in edits.items() for path in paths]
    fields = {"name": name, "path": package.tree, "intact": not found, **edits}
    if not found:
        return Report(fields, [f"{name}: as installed"])
    more = [f"  and {len(found) - MAX_NAMED:,} more (see --json)"] if len(found) > MAX_NAMED else []
    advice = f"  To restore it, and keep a copy of these: orkas pkg update {name} --force"
    lines = [f"{name}: differs, in {package.tree}", *found[:MAX_NAMED], *more, advice]
    return Report(fields, lines, status=1)


def _local_edits(package: Package) -> dict[str, list[str]]:
    """Return the edited paths by kind. Those in the tree are relative to it, and others absolute."""
    edits = backup.tracked_version(package.tree.parent).local_edits()
    tracked_folders = [backup.tracked_state(package.state)]
    if built := package.runtime.environment:
        tracked_folders.append(backup.tracked_environment(built.parent))
    for tracked in tracked_folders:
        for kind, paths in tracked.local_edits().items():
            edits[kind] += [str(tracked.folder / path) for path in paths]
    return edits
