"""Define the arguments and options that several commands share."""

import click

from orkas_host.base.completion import name_completer
from orkas_host.base.folders import Folders
from orkas_host.packages.registry import Registry
from orkas_pkg.changes.context import ChangeContext


def _aliases(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if any("=" not in pair for pair in pairs):
        raise click.BadParameter("write it as COMMAND=ALIAS")
    return dict(pair.partition("=")[::2] for pair in pairs)


_installed = name_completer(lambda folders: Registry(folders).names())
package = click.argument("name", shell_complete=_installed)
packages = click.argument("names", nargs=-1, shell_complete=_installed)
yes = click.option("--yes", "-y", is_flag=True, help="Answer yes to every question.")
no_deps = click.option("--no-deps", is_flag=True, help="Install no dependencies, and build nothing.")
aliases = click.option(
    "--alias",
    "aliases",
    multiple=True,
    metavar="COMMAND=ALIAS",
    callback=_aliases,
    help="Put COMMAND on your PATH under the name ALIAS. May be repeated.",
)


def current_context(*, yes: bool = False, no_deps: bool = False) -> ChangeContext:
    current = click.get_current_context()
    group = current.parent.command.name if current.parent else "pkg"
    return ChangeContext(Folders.for_user(), f"{group} {current.command.name}", yes, no_deps)
