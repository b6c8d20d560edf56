"""What several commands take."""

import click

from orkas_host.base.folders import Folders
from orkas_pkg.changes.apply import ChangeContext


def _aliases(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if any("=" not in pair for pair in pairs):
        raise click.BadParameter("write it as COMMAND=ALIAS")
    return dict(pair.partition("=")[::2] for pair in pairs)


yes = click.option("--yes", "-y", is_flag=True, help="Agree to any question.")
no_deps = click.option("--no-deps", is_flag=True, help="Install no dependencies, and build nothing.")
aliases = click.option(
    "--alias",
    "aliases",
    multiple=True,
    metavar="COMMAND=ALIAS",
    callback=_aliases,
    help="Give a command's shim another name. May be repeated.",
)


def job(*, yes: bool = False, no_deps: bool = False) -> ChangeContext:
    context = click.get_current_context()
    group = context.parent.command.name if context.parent else "pkg"
    return ChangeContext(Folders.of_user(), f"{group} {context.command.name}", yes, no_deps)
