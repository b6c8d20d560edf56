"""`orkas-pkg`, which is also `orkas pkg`."""

from dataclasses import asdict

import click

from orkas_host import __version__
from orkas_host.base.folders import Folders
from orkas_host.base.terminal import CONTEXT, Report, confirm, reports, run_command
from orkas_host.packages.registry import Registry
from orkas_pkg import lifecycle
from orkas_pkg.install import Request, install
from orkas_pkg.progress import Progress
from orkas_pkg.reports import details, facts, outcome, overview, summary


@click.group(context_settings=CONTEXT)
@click.version_option(__version__, prog_name="orkas-pkg")
def pkg() -> None:
    """Install and manage packages: repos that hold skills."""


@pkg.command("install")
@click.argument("source")
@click.option("--name", help="Name the package. The default is the repo's name.")
@click.option("--ref", help="A branch, tag or commit.")
@click.option("--skill", "skills", multiple=True, help="Take only this skill. May be repeated.")
@click.option("--yes", "-y", is_flag=True, expose_value=False, help="Agree to any question.")
@click.option(
    "--no-deps", is_flag=True, expose_value=False, help="Install no dependencies, as is the default."
)
@reports
def install_command(source: str, name: str | None, ref: str | None, skills: tuple[str, ...]) -> Report:
    """Install the skills in SOURCE.

    SOURCE is owner/repo on GitHub, an https or ssh URL, a /tree/REF/FOLDER URL from a browser,
    a file:// URL, or the path of a repo or a folder.

    \b
    Example: orkas pkg install anthropics/skills --skill pdf
    """
    installed = install(Folders.of_user(), Request(source, name, ref, skills), Progress())
    return details(installed.package, [outcome(installed.package, installed.before)])


@pkg.command("list")
@reports
def list_command() -> Report:
    """List the installed packages."""
    folders = Folders.of_user()
    packages, problems = Registry(folders).read_all()
    packages.sort(key=lambda package: package.name)
    fields = {"packages": [*map(summary, packages)], "bin": folders.bin, "problems": [*map(asdict, problems)]}
    return Report(fields, [*overview(packages), *(f"Problem: {problem.reason}" for problem in problems)])


@pkg.command()
@click.argument("name")
@reports
def info(name: str) -> Report:
    """Show a package's source and skills, and what was left out."""
    package = Registry(Folders.of_user()).get(name)
    return details(package, facts(package))


@pkg.command()
@click.argument("name")
@reports
def enable(name: str) -> Report:
    """Bring back a disabled package's skills."""
    return Report(summary(lifecycle.set_enabled(Folders.of_user(), name, enabled=True)), [f"Enabled {name}."])


@pkg.command()
@click.argument("name")
@reports
def disable(name: str) -> Report:
    """Hide a package's skills, and keep its files."""
    return Report(
        summary(lifecycle.set_enabled(Folders.of_user(), name, enabled=False)), [f"Disabled {name}."]
    )


@pkg.command()
@click.argument("name")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@reports
def remove(name: str, yes: bool) -> Report:
    """Remove a package. Files that you changed or added in it are kept."""
    folders = Folders.of_user()
    Registry(folders).folder_of(name)
    confirm(f"Remove {name} and its skills?", yes=yes)
    kept = lifecycle.remove(folders, name)
    notes = [f"Files that may be yours are kept in {kept}"] if kept else []
    return Report({"name": name, "kept": kept}, [f"Removed {name}.", *notes])


def main() -> None:
    run_command(pkg)
