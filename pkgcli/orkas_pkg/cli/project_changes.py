"""Define the commands of `orkas project` that change what a project has."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from orkas_host.base.errors import OrkasError
from orkas_host.base.names import short_name
from orkas_host.base.terminal import Report, prints_report
from orkas_host.base.text import pluralize
from orkas_host.projects.manifest import PackageEntry, RequestedRights
from orkas_host.safety.permissions.callers import caller, require_user
from orkas_host.safety.permissions.project_trust import all_trust, read_trust
from orkas_host.safety.permissions.runs import USER
from orkas_pkg.backup import backup_message
from orkas_pkg.changes import consent
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.changes.locks import projects_lock
from orkas_pkg.cli import options, project_reports
from orkas_pkg.projects import editing, removal
from orkas_pkg.projects.current_draft import current_draft, current_project, current_root
from orkas_pkg.projects.draft import ProjectDraft
from orkas_pkg.projects.install import drafted_project, install_project, record_project


@click.command()
@click.argument("words", nargs=-1, metavar="[SOURCE | -- COMMAND...]")
@click.option("--name", help="Name the package. The default is the repo's name.")
@click.option("--ref", help="Follow this branch, tag or commit, not the default branch.")
@click.option("--skill", "skills", multiple=True, help="Take only this skill. May be repeated.")
@click.option("--skills-only", is_flag=True, help="Leave out the repo's commands and servers.")
@click.option("--plugin", help="Take this plugin from the marketplace at SOURCE.")
@click.option(
    "--connector", metavar="NAME", help="Add a connector: one of yours, the catalogue's, or a new one."
)
@click.option("--url", help="The address of a new remote connector.")
@click.option(
    "--secret", "secrets", multiple=True, metavar="NAME", help="It needs this secret. May be repeated."
)
@click.option(
    "--host", "hosts", multiple=True, metavar="HOST[:PORT]", help="It asks for this host. May be repeated."
)
@click.option("--plain", multiple=True, metavar="NAME", help="It needs this secret's value, not a stand-in.")
@options.yes
@prints_report
def add(
    words: tuple[str, ...],
    name: str | None,
    connector: str | None,
    url: str | None,
    secrets: tuple[str, ...],
    hosts: tuple[str, ...],
    plain: tuple[str, ...],
    yes: bool,
    **package: Any,
) -> Report:
    """Add a package or a connector to the project's orkas.toml, and install it.

    SOURCE is what `orkas pkg install` takes, a folder within the project, or PLUGIN@MARKETPLACE.

    \b
    Examples: orkas project add anthropics/skills --skill pdf
              orkas project add npm:prettier
              orkas project add --connector time
              orkas project add --connector wiki --secret WIKI_TOKEN -- node tools/wiki.js
    """
    if (connector and (name or any(package.values()))) or not (connector or (len(words) == 1 and not url)):
        raise click.UsageError("Give one SOURCE, or --connector NAME without a package's options.")
    context = options.current_context(yes=yes)
    draft, rights = (
        current_draft(context),
        RequestedRights(secrets=(*secrets, *plain), hosts=hosts, plain=plain),
    )
    if connector:
        fields, values = _connector_entry(context, draft, connector, words, url)
        draft = editing.with_connector(draft, name := short_name(connector), fields, rights, values)
    else:
        entry = editing.typed_entry(context, draft, words[0], PackageEntry("", **package, **vars(rights)))
        draft, name = editing.with_package(draft, entry, name)
    required = [f"{'connector' if connector else 'package'} {name}"]
    draft = replace(draft, optional=draft.optional - {name})
    return project_reports.installed(context.folders, install_project(context, draft, required=required))


@click.command()
@click.argument("names", nargs=-1)
@options.yes
@prints_report
def update(names: tuple[str, ...], yes: bool) -> Report:
    """Pin the newest versions that orkas.toml allows, of these packages or of all, and install them.

    \b
    Example: orkas project update prettier
    """
    context = options.current_context(yes=yes)
    draft = editing.without_pins(current_draft(context), names)
    required = [f"package {name}" for name in names or draft.manifest.packages]  # A failure must lose no pin.
    before, result = current_project(context.folders), install_project(context, draft, required=required)
    moves = ((part, before.describe(part), result.project.describe(part)) for part in before.parts)
    notes = [
        f"{part.name} was {old}, and is {new}."
        for part, old, new in moves
        if part.kind == "package" and old != new
    ]
    result = replace(result, draft=replace(result.draft, notes=(*result.draft.notes, *notes)))
    return project_reports.installed(context.folders, result)


@click.command()
@click.argument("names", nargs=-1)
@click.option(
    "--connector", "connectors", multiple=True, metavar="NAME", help="Remove the connector of this name."
)
@options.yes
@prints_report
def remove(names: tuple[str, ...], connectors: tuple[str, ...], yes: bool) -> Report:
    """Remove packages or connectors from orkas.toml, with the secrets and grants that they had here.

    \b
    Example: orkas project remove prettier
    """
    if not (names or connectors):
        raise click.UsageError("Give a package's or a connector's name.")
    context = options.current_context(yes=yes)
    draft, titles = editing.without(current_draft(context), names, ("package", "connector"))
    draft, more = editing.without(draft, connectors, ("connector",))
    folders, root, titles = context.folders, draft.root, [*titles, *more]
    if caller(folders) != USER or draft.taken_from:
        consent.ask(context, root.name, f"Remove the {', the '.join(titles)} from {root}?")
    with projects_lock(folders):
        result = record_project(folders, draft, drafted_project(folders, draft), ())
        kept = [*result.kept]
        if trust := read_trust(folders, str(root)):
            kept += removal.forget_parts(folders, trust, removal.departed_parts(folders, trust) & {*titles})
    lines = [f"Removed the {', the '.join(titles)}.", *map(backup_message, kept)]
    return Report({"root": root, "removed": titles, "written": result.written, "kept": kept}, lines)


@click.command()
@options.yes
@prints_report
def uninstall(yes: bool) -> Report:
    """Withdraw your trust in the project, and delete its packages, secrets and grants. Its files stay.

    \b
    Example: orkas project uninstall
    """
    context, root = options.current_context(yes=yes), current_root()
    require_user(folders := context.folders, "uninstall a project")
    if (trust := read_trust(folders, str(root))) is None:
        raise OrkasError("no_project", f"Nothing of {root} is installed.")
    consent.ask(context, root.name, f"Delete the packages, secrets and grants of {root} and its worktrees?")
    with projects_lock(folders):
        kept = [*removal.forget_project(folders, trust), *removal.prune_unused(folders)]
    return Report(
        {"root": root, "kept": kept}, [f"Agents get nothing from {root}.", *map(backup_message, kept)]
    )


@click.command()
@options.yes
@prints_report
def prune(yes: bool) -> Report:
    """Delete what no project needs. It asks first about the secrets of parts and projects that are gone.

    \b
    Example: orkas project prune
    """
    context = options.current_context(yes=yes)
    folders = context.folders
    with projects_lock(folders):
        kept, trusted = removal.prune_unused(folders), all_trust(folders)
    gone = [each for each in trusted if not each.roots]
    parts = {each.path: sorted(removal.departed_parts(folders, each)) for each in trusted if each.roots}
    details = [each.path for each in gone] + [
        f"{title}, of {path}" for path in parts for title in parts[path]
    ]
    if details:
        consent.ask(context, "", "These are gone. Delete their secrets and grants?", details)
    with projects_lock(folders):
        kept += [path for trust in gone for path in removal.forget_project(folders, trust)]
        for trust in (each for each in all_trust(folders) if parts.get(each.path)):
            kept += removal.forget_parts(folders, trust, parts[trust.path])
    lines = [f"Pruned. {pluralize(len(all_trust(folders)), 'project')} left.", *map(backup_message, kept)]
    return Report({"forgotten": [each.path for each in gone], "kept": kept}, lines)


def _connector_entry(
    context: ChangeContext, draft: ProjectDraft, name: str, command: tuple[str, ...], url: str | None
) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the fields to write, and the secrets that the user has for them already."""
    from orkas_host.connectors import catalogue  # Slow to import.
    from orkas_host.connectors.config import ConnectorConfig, transport_of
    from orkas_host.connectors.store import Connectors
    from orkas_host.connectors.working_directory import with_working_directory
    from orkas_host.safety.vault.store import Vault
    from orkas_pkg.projects.servers import entry_for

    if command or url:
        config = ConnectorConfig(transport_of(url) if url else "stdio", command, url=url or "")
        return entry_for(draft.root, name, with_working_directory(config, Path.cwd()))
    if old := draft.manifest.connectors.get(name):
        return {key: getattr(old, key) for key in ("command", "url", "secrets", "hosts", "plain")} | {
            "args": ()
        }, {}
    connectors = Connectors(context.folders, Vault.for_command(context.folders))
    if name in catalogue.catalogue_entries() and not connectors.summary(name):
        return {"catalogue": name}, {}
    require_user(context.folders, "copy a connector's config into a project")
    if (found := connectors.find(name)).package:
        raise OrkasError(
            "in_package", f"{found.id} belongs to the package {found.package}. Add that package's source."
        )
    return entry_for(draft.root, short_name(name), connectors.open(found.id).stored.config)
