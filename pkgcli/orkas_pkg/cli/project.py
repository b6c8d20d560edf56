"""Define `orkas project`. A repeated install must be quick, so each command imports what it alone needs."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.project_root import MANIFEST
from orkas_host.base.terminal import LazyGroup, Report, prints_report
from orkas_host.projects.loading import with_installed_packages
from orkas_pkg.cli import options, project_reports
from orkas_pkg.projects.current_draft import current_draft, current_project
from orkas_pkg.projects.install import install_project

_LAZY_COMMANDS = {
    name: f"orkas_pkg.cli.project_changes:{name}"
    for name in ("add", "prune", "remove", "uninstall", "update")
}
_SYNONYMS = {
    "exec": "run",
    "init": "add",
    "list": "status",
    "rm": "remove",
    "sync": "install",
    "trust": "install",
}


@click.group(cls=LazyGroup, lazy=_LAZY_COMMANDS, suggestions=_SYNONYMS)
def project() -> None:
    """Give everyone who clones a repo the same skills, commands and servers, through its orkas.toml.

    \b
    Example: orkas project install
    """


@project.command()
@click.option("--frozen", is_flag=True, help="Fail if the lock file is out of date, and write no file.")
@options.yes
@prints_report
def install(frozen: bool, yes: bool) -> Report:
    """Show all that the project would bring, ask once, install it, and ask for the missing secrets.

    Without an orkas.toml, it offers to take over skills-lock.json, apm.yml, .mcp.json and enabledPlugins.

    \b
    Examples: orkas project install
              orkas project install --frozen --yes
    """
    context = options.current_context(yes=yes)
    result = install_project(context, draft := current_draft(context), frozen=frozen)
    if draft.data is None and not result.project.parts:
        raise _no_project(draft.root, draft.notes)
    return project_reports.installed(context.folders, result)


@project.command()
@prints_report
def status() -> Report:
    """Show the project's parts, and which of them wait for `orkas project install`.

    \b
    Example: orkas project status
    """
    folders = Folders.for_user()
    root = (found := with_installed_packages(folders, current_project(folders))).root
    if found.problem:
        raise OrkasError("bad_project", found.problem)
    if not (found.parts or (root / MANIFEST).exists()):
        raise _no_project(root, ["`orkas project install` looks for other tools' files to take over."])
    return project_reports.status(folders, found)


@project.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(command: tuple[str, ...]) -> None:
    """Run one of the project's commands, at its pinned version. It is confined if an agent starts it.

    \b
    Example: orkas project run prettier --check .
    """
    from orkas_pkg.exec import run_project_command

    folders = Folders.for_user()
    sys.exit(run_project_command(folders, current_project(folders), command))


def _no_project(root: Path, notes: Sequence[str]) -> OrkasError:
    message = f"{root} has no {MANIFEST}, and no skills of its own. To start one: orkas project add SOURCE"
    return OrkasError("no_project", "\n".join([message, *notes]))
