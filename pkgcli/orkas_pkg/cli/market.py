"""`orkas market` finds and installs plugins from marketplaces."""

from dataclasses import asdict
from functools import partial

import click

from orkas_host.base.folders import Folders
from orkas_host.base.terminal import CONTEXT_SETTINGS, Report, format_table, prints_report
from orkas_host.base.text import pluralize
from orkas_host.packages.registry import Registry
from orkas_pkg.cli import options
from orkas_pkg.cli.recording import recorded
from orkas_pkg.markets.listing import Market
from orkas_pkg.markets.store import Markets
from orkas_pkg.sources.parse import parse

_NONE_YET = "No marketplaces yet. Add one: orkas market add owner/repo"


@click.group(context_settings=CONTEXT_SETTINGS)
def market() -> None:
    """Find and install plugins from marketplaces in Claude's or Codex's format.

    \b
    Example: orkas market add anthropics/claude-plugins-official
    """


@market.command()
@click.argument("source")
@click.option("--name", help="Name the marketplace. The default is the name that it gives itself.")
@click.option("--ref", help="Read this branch, tag or commit, not the default branch.")
@options.yes
@prints_report
@recorded
def add(source: str, name: str | None, ref: str | None, yes: bool) -> Report:
    """Add the marketplace in SOURCE, which is owner/repo on GitHub, a git URL or a path.

    \b
    Example: orkas market add anthropics/claude-plugins-official
    """
    return _added_report(Markets(options.current_context(yes=yes)).add(parse(source), ref, name))


@market.command()
@click.argument("name", required=False)
@prints_report
@recorded
def update(name: str | None) -> Report:
    """Refresh the plugin list of one marketplace, or of all. `orkas pkg update` updates installed plugins.

    \b
    Example: orkas market update
    """
    from orkas_pkg.cli import outcomes  # Slow to import.

    markets = Markets(options.current_context())

    def refresh(each: str) -> Report:
        old = markets.get(each)
        return _added_report(markets.add(parse(old.source), old.ref, each))

    if name:
        return refresh(name)
    return outcomes.run_all(markets={each: partial(refresh, each) for each in markets.names()})


@market.command("list")
@prints_report
def list_command() -> Report:
    """List the marketplaces.

    \b
    Example: orkas market list
    """
    markets, problems = Markets(options.current_context()).read_all()
    rows = [(each.name, pluralize(len(each.plugins), "plugin"), each.source) for each in markets]
    lines = [*format_table(rows, cut=False), *(f"Problem: {problem.reason}" for problem in problems)]
    fields = {"markets": [*map(_summary, markets)], "problems": [*map(asdict, problems)]}
    return Report(fields, lines or [_NONE_YET])


@market.command()
@click.argument("query", nargs=-1)
@click.option("--limit", type=click.IntRange(1), help="Show at most this many (default: 20 with a query).")
@prints_report
def search(query: tuple[str, ...], limit: int | None) -> Report:
    """Find plugins by their names, descriptions and keywords.

    \b
    Example: orkas market search frontend design
    """
    installed = {each.record.release.origin.plugin for each in Registry(Folders.for_user()).read_all()[0]}
    markets = Markets(options.current_context())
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
        (str(plugin[key]), ("(installed) " if plugin["installed"] else "") + str(plugin["description"]))
        for plugin in plugins
    ]
    nothing = "No plugin matches." if markets.names() else _NONE_YET
    return Report({"plugins": plugins}, format_table(rows) or [nothing])


@market.command("install")
@click.argument("plugin")
@click.option("--name", help="Name the package. The default is the plugin's name.")
@options.aliases
@options.yes
@options.no_deps
@prints_report
@recorded
def install_command(
    plugin: str, name: str | None, aliases: dict[str, str], yes: bool, no_deps: bool
) -> Report:
    """Install PLUGIN, or PLUGIN@MARKETPLACE, as a package. It asks before it adds the plugin's servers.

    \b
    Example: orkas market install frontend-design
    """
    from orkas_pkg.cli import outcomes
    from orkas_pkg.install import install  # Slow to import.

    context = options.current_context(yes=yes, no_deps=no_deps)
    listing, found = Markets(context).find(plugin)
    result = install(context, listing.spec_for(found), name or found.name, aliases)
    return outcomes.installed(context, result)


@market.command()
@click.argument("name")
@options.yes
@prints_report
@recorded
def remove(name: str, yes: bool) -> Report:
    """Remove the marketplace or the plugin NAME. A marketplace's installed plugins stay.

    \b
    Example: orkas market remove claude-plugins-official
    """
    from orkas_pkg import lifecycle  # Slow to import.
    from orkas_pkg.cli import outcomes

    context = options.current_context(yes=yes)
    markets = Markets(context)
    packages = Registry(context.folders).read_all()[0]
    ids = {package.name: package.record.release.origin.plugin or "" for package in packages}
    plugins = [package for package, id in ids.items() if id and name in (package, id)]
    if plugins and name not in markets.names():
        return outcomes.removed(plugins[0], lifecycle.remove(context, plugins[0]))
    kept = markets.remove(name)
    staying = [package for package, id in ids.items() if id.endswith(f"@{name}")]
    lines = [f"Removed the marketplace {name}.", *([f"Its damaged list is kept as {kept}"] if kept else [])]
    if staying:
        lines.append(f"These plugins stay installed, until `orkas pkg remove`: {', '.join(staying)}")
    return Report({"name": name, "kept": kept, "installed": staying}, lines)


def _summary(market: Market) -> dict[str, object]:
    fields = {name: getattr(market, name) for name in ("name", "source", "ref", "commit", "description")}
    return fields | {"plugins": [plugin.name for plugin in market.plugins]}


def _added_report(market: Market) -> Report:
    from orkas_pkg.cli.reports import omissions  # Slow to import.

    lines = [
        f"{market.name} lists {pluralize(len(market.plugins), 'plugin')}. Next: orkas market search QUERY"
    ]
    fields = _summary(market) | {"left_out": [*map(asdict, market.left_out)]}
    return Report(fields, [*lines, *omissions("Left out", market.left_out)])
