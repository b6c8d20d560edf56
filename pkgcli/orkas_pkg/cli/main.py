"""Define `orkas-pkg`, which is also `orkas pkg`, and its commands that show and run."""

import sys
from dataclasses import asdict, replace

import click

from orkas_host import __version__
from orkas_host.base.command_forwarding import exit_if_forwarded
from orkas_host.base.folders import Folders
from orkas_host.base.terminal import CONTEXT_SETTINGS, LazyGroup, Report, prints_report, run_command
from orkas_host.packages.registry import Registry
from orkas_pkg.cli import options
from orkas_pkg.cli import reports as package_reports

_MAINTENANCE = ("deps", "doctor", "lock", "outdated", "rollback", "sync", "update", "verify")
_LAZY_COMMANDS = {name: f"orkas_pkg.cli.maintenance:{name}" for name in _MAINTENANCE} | {
    **{name: f"orkas_pkg.cli.changes:{name}" for name in ("disable", "enable", "remove")},
    "alias": "orkas_pkg.cli.changes:alias_command",
    "install": "orkas_pkg.cli.changes:install_command",
    "build-skill": "orkas_pkg.cli.skill_deps:build_skill",
    "config": "orkas_pkg.cli.settings:config",
    "market": "orkas_pkg.cli.market:market",
}
_SYNONYMS = {"add": "install", "inject": "deps", "rm": "remove", "uninstall": "remove", "upgrade": "update"}


@click.group(cls=LazyGroup, lazy=_LAZY_COMMANDS, suggestions=_SYNONYMS, context_settings=CONTEXT_SETTINGS)
@click.version_option(__version__, prog_name="orkas-pkg")
def pkg() -> None:
    """Install and manage packages: repos that hold skills or commands.

    \b
    Example: orkas pkg install anthropics/skills
    """


@pkg.command("list")
@prints_report
def list_command() -> Report:
    """List the installed packages.

    \b
    Example: orkas pkg list
    """
    folders = Folders.for_user()
    packages, problems = Registry(folders).read_all()
    packages.sort(key=lambda package: package.name)
    summaries = [*map(package_reports.summary, packages)]
    fields = {"packages": summaries, "bin": folders.bin, "problems": [*map(asdict, problems)]}
    lines = package_reports.overview(packages) if packages or not problems else []
    return Report(fields, [*lines, *(f"Problem: {problem.reason}" for problem in problems)])


@pkg.command()
@options.package
@prints_report
def info(name: str) -> Report:
    """Show a package's source, skills, commands and dependencies, and what was left out.

    \b
    Example: orkas pkg info files-to-prompt
    """
    folders = Folders.for_user()
    package = Registry(folders).get(name)
    report = package_reports.details(folders, package, package_reports.facts(package))
    return replace(report, lines=[*report.lines, *package_reports.declarations(package)])


@pkg.command("exec", context_settings={"allow_interspersed_args": False})
@options.package
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def exec_command(name: str, command: tuple[str, ...]) -> None:
    """Run COMMAND with a package's Python and Node dependencies. It is confined if an agent starts it.

    For the dependencies of one skill, give PACKAGE:SKILL. Agents call run_shell for that.

    \b
    Example: orkas pkg exec anthropics-skills:pdf -- python make_report.py
    """
    from orkas_pkg.exec import run_in_environment

    if not (argv := command[1:] if command[0] == "--" else command):
        raise click.UsageError("Give a command after --.")
    sys.exit(run_in_environment(Folders.for_user(), name, argv))


def main() -> None:
    exit_if_forwarded(["pkg", *sys.argv[1:]])
    run_command(pkg)
