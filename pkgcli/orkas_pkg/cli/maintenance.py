"""The commands of `orkas-pkg` that keep packages current, whole and the same on every machine."""

from dataclasses import asdict
from functools import partial
from pathlib import Path

import click

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.terminal import Report, failing, reports
from orkas_host.base.text import count
from orkas_host.packages.registry import Package, Registry
from orkas_pkg import backup, lockfile
from orkas_pkg import sync as syncing
from orkas_pkg.cli import arguments, options, outcomes
from orkas_pkg.cli.skill_deps import prepare_skills, remove_from_skills
from orkas_pkg.dependencies import PYTHON, install_dependencies
from orkas_pkg.doctor import Doctor
from orkas_pkg.markets.store import Markets
from orkas_pkg.sources.source import parse
from orkas_pkg.updates import Updates

MAX_NAMED = 50

_lock_file = click.argument(
    "file", type=click.Path(dir_okay=False, path_type=Path), default=lockfile.DEFAULT_NAME
)


@click.command()
@arguments.package
@click.option("--skill", "skills", multiple=True, help="Prepare this skill alone. May be repeated.")
@click.option("--add", multiple=True, metavar="PKG", help="Add one, such as pypdf, 'pillow>=10' or npm:docx.")
@click.option("--remove", "drop", multiple=True, metavar="PKG", help="Take out one that you added.")
@click.option("--python", metavar="VERSION", help="Use this Python, such as 3.12, until `--remove python`.")
@click.option("--rebuild", is_flag=True, help="Install them afresh, in their newest allowed versions.")
@options.yes
@reports
def deps(
    name: str,
    skills: tuple[str, ...],
    add: tuple[str, ...],
    drop: tuple[str, ...],
    python: str | None,
    rebuild: bool,
    yes: bool,
) -> Report:
    """Show what a package needs, ask, and install it.

    \b
    Examples: orkas pkg deps files-to-prompt
              orkas pkg deps anthropics-skills --skill pdf
    """
    job = options.job(yes=yes)
    add += (f"{PYTHON}=={python.removeprefix(PYTHON)}.*",) if python else ()
    if skills and drop:
        if add or rebuild:
            raise click.UsageError("With --skill, give --remove by itself.")
        return remove_from_skills(job, name, skills, drop)
    if skills:
        return prepare_skills(job, name, skills, add, rebuild=rebuild)
    return outcomes.with_dependencies(
        job.folders, install_dependencies(job, name, add, drop, rebuild=rebuild)
    )


@click.command()
@arguments.packages
@reports
def outdated(names: tuple[str, ...]) -> Report:
    """Ask each package's source whether it has moved on. It exits 1 if one cannot be asked.

    \b
    Example: orkas pkg outdated
    """
    job = options.job()
    updates = Updates(job)

    def check(name: str) -> Report:
        package = Registry(job.folders).get(name)
        found, version = updates.check(package), package.record.release.version
        status = "outdated" if not found.is_current else "pinned" if found.is_pinned else "current"
        what = (
            f"{version[:8]} -> {found.latest[:8]}" if version != found.latest else "its listing has changed"
        )
        said = {
            "outdated": f"{what}. To update: orkas pkg update {name}",
            "pinned": f"pinned to {version[:8]}",
            "current": "up to date",
        }
        fields = {"name": name, "status": status, "commit": version, "latest": found.latest}
        return Report(fields, [f"{name}: {said[status]}"])

    tasks = {name: partial(check, name) for name in _chosen(job.folders, names)}
    return outcomes.of_each({"status": "failed"}, packages=tasks)


@click.command()
@arguments.packages
@click.option("--ref", help="Follow this branch, tag or commit from now on. HEAD is the default branch.")
@click.option("--dry-run", is_flag=True, help="Only show what would change.")
@click.option("--force", is_flag=True, help="Install a fresh copy even if the source has not moved.")
@options.yes
@options.no_deps
@reports
def update(
    names: tuple[str, ...], ref: str | None, dry_run: bool, force: bool, yes: bool, no_deps: bool
) -> Report:
    """Update some packages, or all of them. If anything fails, the old version keeps working.

    \b
    Example: orkas pkg update files-to-prompt
    """
    job = options.job(yes=yes, no_deps=no_deps)
    updates = Updates(job)

    def one(each: str) -> Report:
        return outcomes.moved(job.folders, updates.update(each, ref, force=force, dry_run=dry_run), "Updated")

    if len(names) == 1:
        return one(names[0])
    if ref:
        raise click.UsageError("--ref needs the name of one package")
    return outcomes.of_each(packages={each: partial(one, each) for each in _chosen(job.folders, names)})


@click.command()
@arguments.package
@options.yes
@options.no_deps
@reports
def rollback(name: str, yes: bool, no_deps: bool) -> Report:
    """Go back to the version before the last update. Doing it again goes forward.

    \b
    Example: orkas pkg rollback files-to-prompt
    """
    job = options.job(yes=yes, no_deps=no_deps)
    return outcomes.moved(job.folders, Updates(job).roll_back(name), "Rolled back")


@click.command()
@arguments.packages
@reports
def verify(names: tuple[str, ...]) -> Report:
    """Show which files of a package, or of all, differ from what was installed. It exits 1 if any do.

    \b
    Example: orkas pkg verify files-to-prompt
    """
    folders = Folders.of_user()
    tasks = {name: partial(_verified, folders, name) for name in _chosen(folders, names)}
    return outcomes.of_each(packages=tasks)


@click.command()
@_lock_file
@reports
def lock(file: Path) -> Report:
    """Write your packages' sources, commits and selections to FILE (orkas-lock.json).

    \b
    Example: orkas pkg lock orkas-lock.json
    """
    pins = lockfile.write_lock(options.job(), file).packages
    local = [pin.name for pin in pins if pin.source.startswith(("/", "file:"))]
    lines = [
        f"Locked {count(len(pins), 'package')} in {file}. On another machine: orkas pkg sync {file.name}"
    ]
    lines += [f"These need the same local folder there: {', '.join(local)}"] if local else []
    return Report({"path": file.absolute(), "packages": [pin.name for pin in pins], "local": local}, lines)


@click.command()
@_lock_file
@options.yes
@options.no_deps
@reports
def sync(file: Path, yes: bool, no_deps: bool) -> Report:
    """Install what the lock file FILE (orkas-lock.json) names, at its commits. Nothing is removed.

    \b
    Example: orkas pkg sync orkas-lock.json
    """
    job, locked = options.job(yes=yes, no_deps=no_deps), lockfile.read_lock(file)
    markets = Markets(job)

    def add(pin: lockfile.MarketPin) -> Report:
        markets.add(parse(pin.source), pin.ref, pin.name)
        return Report({"name": pin.name}, [f"Added the marketplace {pin.name}."])

    def one(pin: lockfile.Pin) -> Report:
        return outcomes.moved(job.folders, syncing.sync(job, pin), "Moved")

    report = outcomes.of_each(
        markets={pin.name: partial(add, pin) for pin in locked.markets if pin.name not in markets.names()},
        packages={pin.name: partial(one, pin) for pin in locked.packages},
    )
    others = sorted(set(Registry(job.folders).names()) - {pin.name for pin in locked.packages})
    note = [f"Not in the lock file, and left as they are: {', '.join(others)}"] if others else []
    return Report({**report.fields, "others": others}, [*report.lines, *note], report.status)


@click.command()
@click.option("--repair", is_flag=True, help="Repair what can be.")
@options.yes
@reports
def doctor(repair: bool, yes: bool) -> Report:
    """Find broken records, shims and environments. `orkas doctor` does this too.

    \b
    Example: orkas pkg doctor --repair
    """
    found = Doctor(options.job(yes=yes), repair=repair).check_up()
    lines = [
        *(f"Repaired: {each}" for each in found.repaired),
        *map(backup.note_on, found.kept),
        *(f"Note: {each}" for each in found.notes),
    ]
    error = OrkasError("unhealthy", "\n".join(f"Problem: {each}" for each in found.problems))
    return failing(
        Report(asdict(found), lines if found.problems else [*lines, "No problems."]),
        error if found.problems else None,
    )


def _chosen(folders: Folders, names: tuple[str, ...]) -> list[str]:
    registry = Registry(folders)
    return [registry.folder_of(name).name for name in names] or registry.names()


def _verified(folders: Folders, name: str) -> Report:
    package = Registry(folders).get(name)
    drift = _drift(package)
    found = [f"  {kind}: {path}" for kind, paths in drift.items() for path in paths]
    fields = {"name": name, "path": package.tree, "intact": not found, **drift}
    if not found:
        return Report(fields, [f"{name}: as installed"])
    more = [f"  and {len(found) - MAX_NAMED:,} more (see --json)"] if len(found) > MAX_NAMED else []
    advice = f"  To restore it, and keep a copy of these: orkas pkg update {name} --force"
    return Report(
        fields, [f"{name}: differs, in {package.tree}", *found[:MAX_NAMED], *more, advice], status=1
    )


def _drift(package: Package) -> dict[str, list[str]]:
    """Paths in the tree are given from its top, and others in full."""
    drift = asdict(backup.of_version(package.tree.parent).drift())
    built = package.runtime.environment
    for holding in (
        backup.of_state(package.state),
        *([backup.of_environment(built.parent)] if built else ()),
    ):
        for kind, paths in asdict(holding.drift()).items():
            drift[kind] += [str(holding.folder / path) for path in paths]
    return drift
