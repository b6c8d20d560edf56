"""`orkas mcp`."""

import os
from dataclasses import asdict

import click

from orkas_host.base.terminal import LazyGroup, Report, confirm, format_table, prints_report
from orkas_host.cli.shared import options
from orkas_host.cli.shared.vault import open_connectors
from orkas_host.connectors import catalogue, placeholders
from orkas_host.connectors.config_secrets import redacted

_LAZY_COMMANDS = {
    "add": "orkas_host.cli.mcp.add:add",
    "edit": "orkas_host.cli.mcp.add:edit",
    "export": "orkas_host.cli.mcp.export:export",
    "import": "orkas_host.cli.mcp.import_configs:import_command",
    **{name: f"orkas_host.cli.mcp.server_commands:{name}" for name in ("call", "login", "logout", "tools")},
}
_LISTED = ("id", "transport", "enabled", "package")
_HINTS = {"get": "show", "info": "show", "install": "add", "ls": "list", "rm": "remove", "auth": "login"}


@click.group(cls=LazyGroup, lazy=_LAZY_COMMANDS, suggestions=_HINTS)
def mcp() -> None:
    """Manage connectors: MCP servers that every agent can use, with your approval.

    \b
    Start with:  orkas mcp import --move
    or:          orkas mcp add time --catalog
    """


@mcp.command("list")
@prints_report
def list_command() -> Report:
    """List the connectors. This starts no server, and works while the vault is locked.

    \b
    Example: orkas mcp list
    """
    from orkas_host.connectors.tool_list import stored_tool_list  # Slow to import.

    connectors = open_connectors()
    fields, rows = [], [("ID", "TRANSPORT", "TOOLS", "STATE")]
    for each in connectors.all():
        tool_list = stored_tool_list(connectors.folders, each.id, each.revision)
        tools = len(tool_list.tools) if tool_list else None
        fields.append({name: getattr(each, name) for name in _LISTED} | {"tools": tools})
        rows.append((each.id, each.transport, "?" if tools is None else str(tools), _state(each.enabled)))
    lines = format_table(rows) if fields else ["No connectors. See `orkas mcp --help`."]
    return Report({"connectors": fields}, lines)


@mcp.command()
@prints_report
def catalog() -> Report:
    """List the servers that `add --catalog` knows.

    \b
    Example: orkas mcp catalog
    """
    known = catalogue.catalogue_entries()
    rows = [("NAME", "DESCRIPTION"), *((name, entry.description) for name, entry in known.items())]
    entries = [{"name": name, **asdict(entry)} for name, entry in known.items()]
    return Report({"catalog": entries}, format_table(rows))


@mcp.command()
@options.connector
@prints_report
def show(connector: str) -> Report:
    """Show a connector's config, with its secrets masked, and who may use it.

    \b
    Example: orkas mcp show time
    """
    from orkas_host.connectors.display import describe_config  # Slow to import.
    from orkas_host.safety.permissions.grants import Grants, granted_connector

    connectors = open_connectors()
    summary = connectors.find(connector)
    config = connectors.open(summary.id).stored.config
    grants = [grant for grant in Grants(connectors.folders).all() if granted_connector(grant) == summary.id]
    needs = placeholders.required_placeholders(config)
    lines = [f"{summary.id}: {summary.transport}, {_state(summary.enabled)}"]
    lines += [f"  package: {summary.package}"] if summary.package else []
    lines += [f"  {line}" for line in describe_config(config)]
    lines += [f"  needs: {name}{'' if os.environ.get(name) else ', which is not set here'}" for name in needs]
    for grant in grants:
        lapsed = "" if grant.origin == summary.revision else ", lapsed"
        lines.append(f"  grant {grant.id}: {grant.agent or 'every agent'} has {grant}{lapsed}")
    fields = {"id": summary.id, "enabled": summary.enabled, **asdict(redacted(config)), "needs": needs}
    return Report(fields | {"grants": [grant.id for grant in grants]}, lines)


@mcp.command()
@options.connector
@click.option("--lines", "-n", type=click.IntRange(1), default=200, show_default=True, help="How many.")
@prints_report
def logs(connector: str, lines: int) -> Report:
    """Show what a server has printed, and when it started and stopped.

    \b
    Example: orkas mcp logs time
    """
    from orkas_host.connectors.log import last_lines  # Slow to import.

    connectors = open_connectors()
    id = connectors.find(connector).id
    connectors.vault.learn_secrets()
    found = last_lines(connectors.folders, id, lines)
    return Report({"connector": id, "lines": found}, found or [f"{id} has not run yet."])


@mcp.command()
@options.connector
@prints_report
def enable(connector: str) -> Report:
    """Let agents see a connector again.

    \b
    Example: orkas mcp enable time
    """
    from orkas_host.operations import connector_changes  # Slow to import.

    id = connector_changes.set_enabled(open_connectors(), connector, enabled=True)
    return Report({"id": id, "enabled": True}, [f"Enabled {id}."])


@mcp.command()
@options.connector
@prints_report
def disable(connector: str) -> Report:
    """Hide a connector from agents, and stop it. Its config and its grants stay.

    \b
    Example: orkas mcp disable time
    """
    from orkas_host.operations import connector_changes  # Slow to import.

    id = connector_changes.set_enabled(open_connectors(), connector, enabled=False)
    return Report({"id": id, "enabled": False}, [f"Disabled {id}."])


@mcp.command()
@options.connector
@click.option("--yes", "-y", is_flag=True, help="Delete even the only copy of a moved server.")
@prints_report
def remove(connector: str, yes: bool) -> Report:
    """Delete a connector, with its secrets, login, grants and log.

    \b
    Example: orkas mcp remove time
    """
    from orkas_host.operations import connector_changes  # Slow to import.

    id = connector_changes.remove(
        open_connectors(), connector, lambda loss: confirm(f"{loss} Delete it?", yes=yes)
    )
    return Report({"id": id, "removed": True}, [f"Removed {id}."])


def _state(enabled: bool) -> str:
    return "enabled" if enabled else "disabled"
