"""The commands of `orkas-pkg` that install, switch and remove a package."""

import click

from orkas_host.base.terminal import Report, prints_report
from orkas_pkg.cli import options, outcomes
from orkas_pkg.cli import reports as package_reports
from orkas_pkg.cli.recording import recorded
from orkas_pkg.install import install
from orkas_pkg.releases import typed_spec


@click.command("install")
@click.argument("source")
@click.option("--name", help="Name the package. The default is the repo's name.")
@click.option("--ref", help="Install this branch, tag or commit, not the default branch.")
@click.option("--skill", "skills", multiple=True, help="Install only this skill. May be repeated.")
@options.aliases
@options.yes
@options.no_deps
@prints_report
@recorded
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


@click.command()
@options.package
@options.yes
@prints_report
@recorded
def enable(name: str, yes: bool) -> Report:
    """Bring back a disabled package's skills and commands.

    \b
    Example: orkas pkg enable files-to-prompt
    """
    from orkas_pkg import lifecycle  # Slow to import.

    result = lifecycle.set_enabled(options.current_context(yes=yes), name, enabled=True)
    return outcomes.with_message(result, f"Enabled {name}.")


@click.command()
@options.package
@prints_report
@recorded
def disable(name: str) -> Report:
    """Hide a package's skills and commands, and keep its files.

    \b
    Example: orkas pkg disable files-to-prompt
    """
    from orkas_pkg import lifecycle  # Slow to import.

    result = lifecycle.set_enabled(options.current_context(), name, enabled=False)
    return outcomes.with_message(result, f"Disabled {name}.")


@click.command("alias")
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
    from orkas_pkg import lifecycle  # Slow to import.

    context = options.current_context()
    result = lifecycle.set_alias(context, name, command, alias, force=force)
    notes = package_reports.command_notes(context.folders, result.package)
    return outcomes.with_message(result, f"{alias} now runs {command} of {name}.", *notes)


@click.command()
@options.package
@options.yes
@prints_report
@recorded
def remove(name: str, yes: bool) -> Report:
    """Remove a package. Files that you changed or added in it are saved, and it says where.

    \b
    Example: orkas pkg remove files-to-prompt
    """
    from orkas_pkg import lifecycle  # Slow to import.

    return outcomes.removed(name, lifecycle.remove(options.current_context(yes=yes), name))
