"""`orkas market`."""

from dataclasses import asdict
from functools import partial

import click

from orkas_host.base.folders import Folders
from orkas_host.base.terminal import CONTEXT, Report, reports, table
from orkas_host.base.text import count
from orkas_host.packages.registry import Registry
from orkas_pkg import lifecycle
from orkas_pkg.cli import options, outcomes
from orkas_pkg.cli.reports import omissions
from orkas_pkg.install import install
from orkas_pkg.markets.listing import Market
from orkas_pkg.markets.store import Markets
from orkas_pkg.sources.source import parse

_NONE_YET = "No marketplaces yet. Add one: orkas market add owner/repo"


@click.group(context_settings=CONTEXT)
def market() -> None:
    """Find and install plugins from marketplaces in Claude's format.

    \b
    Example: orkas market add anthropics/claude-plugins-official
    """


@market.command()
@click.argument("source")
@click.option("--name", help="Name the marketplace. The default is the name that it gives itself.")
@click.option("--ref", help="A branch, tag or commit.")
@options.yes
@reports
def add(source: str, name: str | None, ref: str | None, yes: bool) -> Report:
    """Add the marketplace in SOURCE, which is written as for `pkg install`.

    \b
    Example: orkas market add anthropics/claude-plugins-official
    """
    return _added(Markets(options.job(yes=yes)).add(parse(source), ref, name))


@market.command()
@click.argument("name", required=False)
@reports
def update(name: str | None) -> Report:
    """Fetch a marketplace's list again, or every one's. `pkg update` updates what you have installed.

    \b
    Example: orkas market update
    """
    markets = Markets(options.job())

    def refresh(each: str) -> Report:
        old = markets.get(each)
        return _added(markets.add(parse(old.source), old.ref, each))

    return (
        refresh(name) if name else outcomes.of_each(markets={n: partial(refresh, n) for n in markets.names()})
    )


@market.command("list")
@reports
def list_command() -> Report:
    """List the marketplaces.

    \b
    Example: orkas market list
    """
    markets, problems = Markets(options.job()).read_all()
    rows = table(
        [(each.name, count(len(each.plugins), "plugin"), each.source) for each in markets], cut=False
    )
    lines = [*rows, *(f"Problem: {problem.reason}" for problem in problems)]
    fields = {"markets": [*map(_summary, markets)], "problems": [*map(asdict, problems)]}
    return Report(fields, lines or [_NONE_YET])


@market.command()
@click.argument("query", nargs=-1)
@click.option(
    "--limit", type=click.IntRange(1), help="The most to show. The default is 20, or all without a query."
)
@reports
def search(query: tuple[str, ...], limit: int | None) -> Report:
    """Find plugins by their names, descriptions and keywords.

    \b
    Example: orkas market search frontend design
    """
    installed = {each.record.release.origin.plugin for each in Registry(Folders.of_user()).read_all()[0]}
    markets = Markets(options.job())
    plugins = [
        {
            "id": (id := f"{plugin.name}@{market.name}"),
            "name": plugin.name,
            "market": market.name,
            "description": plugin.description,
            "source": plugin.source or market.source,
            "ref": plugin.ref,
            "installed": id in installed,
        }
        for market, plugin in markets.search(" ".join(query))[: limit or (20 if query else None)]
    ]
    key = "id" if len(markets.names()) > 1 else "name"
    rows = [
        (str(each[key]), "(installed) " * bool(each["installed"]) + str(each["description"]))
        for each in plugins
    ]
    nothing = "No plugin matches." if markets.names() else _NONE_YET
    return Report({"plugins": plugins}, table(rows) or [nothing])


@market.command("install")
@click.argument("plugin")
@click.option("--name", help="Name the package. The default is the plugin's name.")
@options.aliases
@options.yes
@options.no_deps
@reports
def install_command(
    plugin: str, name: str | None, aliases: dict[str, str], yes: bool, no_deps: bool
) -> Report:
    """Install PLUGIN, or PLUGIN@MARKETPLACE, as a package. Its hooks and servers are not activated.

    \b
    Example: orkas market install frontend-design
    """
    job = options.job(yes=yes, no_deps=no_deps)
    holder, found = Markets(job).find(plugin)
    return outcomes.installed(job.folders, install(job, holder.wish_for(found), name or found.name, aliases))


@market.command()
@click.argument("name")
@options.yes
@reports
def remove(name: str, yes: bool) -> Report:
    """Remove a marketplace, whose installed plugins stay, or else an installed plugin.

    \b
    Example: orkas market remove claude-plugins-official
    """
    job = options.job(yes=yes)
    markets = Markets(job)
    ids = {each.name: each.record.release.origin.plugin or "" for each in Registry(job.folders).read_all()[0]}
    plugins = [package for package, id in ids.items() if id and name in (package, id)]
    if plugins and name not in markets.names():
        return outcomes.removed(plugins[0], lifecycle.remove(job, plugins[0]))
    kept = markets.remove(name)
    staying = [package for package, id in ids.items() if id.endswith(f"@{name}")]
    lines = [f"Removed the marketplace {name}.", *([f"Its damaged list is kept as {kept}"] if kept else [])]
    lines += [f"These stay, until `orkas pkg remove`: {', '.join(staying)}"] if staying else []
    return Report({"name": name, "kept": kept, "installed": staying}, lines)


def _summary(market: Market) -> dict[str, object]:
    fields = {name: getattr(market, name) for name in ("name", "source", "ref", "commit", "description")}
    return fields | {"plugins": [plugin.name for plugin in market.plugins]}


def _added(market: Market) -> Report:
    lines = [f"{market.name} lists {count(len(market.plugins), 'plugin')}. Next: orkas market search QUERY"]
    fields = _summary(market) | {"left_out": [*map(asdict, market.left_out)]}
    return Report(fields, [*lines, *omissions("Left out", market.left_out)])
