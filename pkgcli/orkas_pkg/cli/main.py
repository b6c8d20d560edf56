"""Define `orkas-pkg`, which is also `orkas pkg`, and its commands that install, show and remove."""

import sys
from dataclasses import asdict, replace

import click

from orkas_host import __version__
from orkas_host.base.command_forwarding import exit_if_forwarded
from orkas_host.base.folders import Folders
from orkas_host.base.terminal import CONTEXT_SETTINGS, LazyGroup, Report, prints_report, run_command
from orkas_host.packages.registry import Registry
from orkas_pkg import lifecycle
from orkas_pkg.cli import options, outcomes
from orkas_pkg.cli import reports as package_reports
from orkas_pkg.install import install
from orkas_pkg.releases import typed_spec

_MAINTENANCE = ("deps", "doctor", "lock", "outdated", "rollback", "sync", "update", "verify")
_LAZY_COMMANDS = {name: f"orkas_pkg.cli.maintenance:{name}" for name in _MAINTENANCE} | {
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


@pkg.command("install")
@click.argument("source")
@click.option("--name", help="Name the package. The default is the repo's name.")
@click.option("--ref", help="Install this branch, tag or commit, not the default branch.")
@click.option("--skill", "skills", multiple=True, help="Install only this skill. May be repeated.")
@options.aliases
@options.yes
@options.no_deps
@prints_report
def install_command(
    source: str,
    name: str | None,
    ref: str | None,
    skills: tuple[str, ...],
    aliases: dict[str, str],
    yes: bool,
    no_deps: bool,
) -> Report:
    """Install the skills, commands and plugins in SOURCE. It asks before it adds dependencies or servers.

    SOURCE is owner/repo on GitHub, an https or ssh URL, a URL from a browser, npm:NAME, pypi:NAME,
    a .zip or .skill file, or the path of a repo or a folder. A repo may end in #REF or @SKILL.

    \b
    Examples: orkas pkg install anthropics/skills --skill pdf
              orkas pkg install simonw/files-to-prompt
              orkas pkg install npm:prettier
    """
    context = options.current_context(yes=yes, no_deps=no_deps)
    spec = typed_spec(source, ref, skills)
    return outcomes.installed(context, install(context, spec, name, aliases))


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


@pkg.command()
@options.package
@options.yes
@prints_report
def enable(name: str, yes: bool) -> Report:
    """Bring back a disabled package's skills and commands.

    \b
    Example: orkas pkg enable files-to-prompt
    """
    result = lifecycle.set_enabled(options.current_context(yes=yes), name, enabled=True)
    return outcomes.with_message(result, f"Enabled {name}.")


@pkg.command()
@options.package
@prints_report
def disable(name: str) -> Report:
    """Hide a package's skills and commands, and keep its files.

    \b
    Example: orkas pkg disable files-to-prompt
    """
    result = lifecycle.set_enabled(options.current_context(), name, enabled=False)
    return outcomes.with_message(result, f"Disabled {name}.")


@pkg.command("alias")
@options.package
@click.argument("command")
@click.argument("alias")
@click.option("--force", is_flag=True, help="Use ALIAS even if a system command has that name.")
@prints_report
def alias_command(name: str, command: str, alias: str, force: bool) -> Report:
    """Put the package NAME's COMMAND on your PATH under the name ALIAS.

    \b
    Example: orkas pkg alias bats-core bats bats-latest
    """
    context = options.current_context()
    result = lifecycle.set_alias(context, name, command, alias, force=force)
    notes = package_reports.command_notes(context.folders, result.package)
    return outcomes.with_message(result, f"{alias} now runs {command} of {name}.", *notes)


@pkg.command("exec", context_settings={"allow_interspersed_args": False})
@options.package
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def exec_command(name: str, command: tuple[str, ...]) -> None:
    """Run COMMAND with a package's Python and Node dependencies. It is confined if an agent starts it.

    \b
    Example: orkas pkg exec anthropics-skills -- python make_report.py
    """
    from orkas_pkg.exec import run_in_environment

    if not (argv := command[1:] if command[0] == "--" else command):
        raise click.UsageError("Give a command after --.")
    sys.exit(run_in_environment(Folders.for_user(), name, argv))


@pkg.command()
@options.package
@options.yes
@prints_report
def remove(name: str, yes: bool) -> Report:
    """Remove a package. Files that you changed or added in it are saved, and it says where.

    \b
    Example: orkas pkg remove files-to-prompt
    """
    return outcomes.removed(name, lifecycle.remove(options.current_context(yes=yes), name))


def main() -> None:
    exit_if_forwarded(["pkg", *sys.argv[1:]])
    run_command(pkg)
