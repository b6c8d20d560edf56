"""`orkas-pkg`, which is also `orkas pkg`: installing, showing and removing."""

import sys
from dataclasses import asdict, replace

import click

from orkas_host import __version__
from orkas_host.base.command_forwarding import exit_if_forwarded
from orkas_host.base.folders import Folders
from orkas_host.base.terminal import CONTEXT, LazyGroup, Report, reports, run_command
from orkas_host.packages.registry import Registry
from orkas_pkg import lifecycle
from orkas_pkg.cli import arguments, options, outcomes
from orkas_pkg.cli import reports as shown
from orkas_pkg.install import install
from orkas_pkg.releases import InstallSpec, picking
from orkas_pkg.sources.source import parse

_UPKEEP = ("deps", "doctor", "lock", "outdated", "rollback", "sync", "update", "verify")
_MOUNTED = {name: f"orkas_pkg.cli.maintenance:{name}" for name in _UPKEEP} | {
    "build-skill": "orkas_pkg.cli.skill_deps:build_skill",
    "market": "orkas_pkg.cli.market:market",
}
_MEANT = {"add": "install", "inject": "deps", "rm": "remove", "uninstall": "remove", "upgrade": "update"}


@click.group(cls=LazyGroup, mounted=_MOUNTED, meant=_MEANT, context_settings=CONTEXT)
@click.version_option(__version__, prog_name="orkas-pkg")
def pkg() -> None:
    """Install and manage packages: repos that hold skills or commands.

    \b
    Example: orkas pkg install anthropics/skills
    """


@pkg.command("install")
@click.argument("source")
@click.option("--name", help="Name the package. The default is the repo's name.")
@click.option("--ref", help="A branch, tag or commit.")
@click.option("--skill", "skills", multiple=True, help="Take only this skill. May be repeated.")
@options.aliases
@options.yes
@options.no_deps
@reports
def install_command(
    source: str,
    name: str | None,
    ref: str | None,
    skills: tuple[str, ...],
    aliases: dict[str, str],
    yes: bool,
    no_deps: bool,
) -> Report:
    """Install the skills and commands in SOURCE. It asks before it installs their dependencies.

    SOURCE is owner/repo on GitHub, an https or ssh URL, a /tree/REF/FOLDER URL from a browser,
    a file:// URL, or the path of a repo or a folder.

    \b
    Examples: orkas pkg install anthropics/skills --skill pdf
              orkas pkg install simonw/files-to-prompt
    """
    job = options.job(yes=yes, no_deps=no_deps)
    wish = InstallSpec(parse(source), picking(skills, takes_all=not skills), ref)
    return outcomes.installed(job.folders, install(job, wish, name, aliases))


@pkg.command("list")
@reports
def list_command() -> Report:
    """List the installed packages.

    \b
    Example: orkas pkg list
    """
    folders = Folders.of_user()
    packages, problems = Registry(folders).read_all()
    packages.sort(key=lambda package: package.name)
    summaries = [*map(shown.summary, packages)]
    fields = {"packages": summaries, "bin": folders.bin, "problems": [*map(asdict, problems)]}
    lines = shown.overview(packages) if packages or not problems else []
    return Report(fields, [*lines, *(f"Problem: {problem.reason}" for problem in problems)])


@pkg.command()
@arguments.package
@reports
def info(name: str) -> Report:
    """Show a package's source, skills, commands and dependencies, and what was left out.

    \b
    Example: orkas pkg info files-to-prompt
    """
    folders = Folders.of_user()
    package = Registry(folders).get(name)
    report = shown.details(folders, package, shown.facts(package))
    return replace(report, lines=[*report.lines, *shown.declarations(package)])


@pkg.command()
@arguments.package
@options.yes
@reports
def enable(name: str, yes: bool) -> Report:
    """Bring back a disabled package's skills and commands.

    \b
    Example: orkas pkg enable files-to-prompt
    """
    return outcomes.plainly(
        lifecycle.set_enabled(options.job(yes=yes), name, enabled=True), f"Enabled {name}."
    )


@pkg.command()
@arguments.package
@reports
def disable(name: str) -> Report:
    """Hide a package's skills and commands, and keep its files.

    \b
    Example: orkas pkg disable files-to-prompt
    """
    return outcomes.plainly(lifecycle.set_enabled(options.job(), name, enabled=False), f"Disabled {name}.")


@pkg.command("alias")
@arguments.package
@click.argument("command")
@click.argument("alias")
@click.option("--force", is_flag=True, help="Take the name even though a system command has it.")
@reports
def alias_command(name: str, command: str, alias: str, force: bool) -> Report:
    """Call the shim for a package's COMMAND by the name ALIAS.

    \b
    Example: orkas pkg alias bats-core bats bats-latest
    """
    job = options.job()
    outcome = lifecycle.set_alias(job, name, command, alias, force=force)
    notes = shown.command_notes(job.folders, outcome.package)
    return outcomes.plainly(outcome, f"{alias} now runs {command} of {name}.", *notes)


@pkg.command("exec", context_settings={"allow_interspersed_args": False})
@arguments.package
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def exec_command(name: str, command: tuple[str, ...]) -> None:
    """Run COMMAND with a package's Python and Node dependencies. Only an agent's is confined.

    \b
    Example: orkas pkg exec anthropics-skills -- python make_report.py
    """
    from orkas_pkg.exec import run_in_environment

    if not (argv := command[command[0] == "--" :]):
        raise click.UsageError("Give a command after --.")
    sys.exit(run_in_environment(Folders.of_user(), name, argv))


@pkg.command()
@arguments.package
@options.yes
@reports
def remove(name: str, yes: bool) -> Report:
    """Remove a package. Files that you changed or added in it are kept.

    \b
    Example: orkas pkg remove files-to-prompt
    """
    return outcomes.removed(name, lifecycle.remove(options.job(yes=yes), name))


def main() -> None:
    exit_if_forwarded(["pkg", *sys.argv[1:]])
    run_command(pkg)
