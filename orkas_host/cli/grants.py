"""`orkas grants`."""

from pathlib import Path

import click

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.terminal import Report, format_table, prints_report
from orkas_host.cli.shared import completions
from orkas_host.operations import grant_changes
from orkas_host.safety.permissions.grants import CONNECTOR, Grant, Grants, granted_connector, split_subject
from orkas_host.safety.permissions.tool_sets import chosen_tools


@click.group()
def grants() -> None:
    """Manage what agents may do without asking you. A change applies from their next call.

    \b
    Example: orkas grants add --folder ~/Documents
    """


@grants.command("list")
@click.option("--agent", help="Only the grants that apply to this agent.")
@prints_report
def list_command(agent: str | None) -> Report:
    """List the grants.

    \b
    Example: orkas grants list
    """
    found = [each for each in Grants(Folders.for_user()).all() if not agent or each.is_for(agent, each.run)]
    rows = [("ID", "AGENT", "LASTS", "RIGHT"), *map(_row, found)]
    return Report(
        {"grants": [*map(_fields, found)]}, format_table(rows, cut=False) if found else ["No grants."]
    )


@grants.command()
@click.option("--folder", type=click.Path(path_type=Path), help="Let scripts read this folder.")
@click.option("--write", is_flag=True, help="With --folder: let them write there too.")
@click.option(
    "--network",
    metavar="NAME",
    help="Let this package, skill or connector, or `shell`, reach every public host.",
)
@click.option("--host", "hosts", multiple=True, metavar="HOST[:PORT]", help="With --network: only this host.")
@click.option(
    "--connector",
    help="Let an agent call this connector, except its destructive tools.",
    shell_complete=completions.connectors,
)
@click.option("--tool", multiple=True, help="With --connector: only this tool, even if it is destructive.")
@click.option("--read-only", is_flag=True, help="With --connector: the tools that now declare so, by name.")
@click.option("--all-tools", is_flag=True, help="With --connector: each present tool, destructive or not.")
@click.option("--shell", is_flag=True, help="Let an agent use run_shell. Risky commands still ask.")
@click.option("--agent", help="The agent that gets it, or `all`. Optional for --folder: all, and you.")
@prints_report
def add(
    folder: Path | None,
    write: bool,
    network: str | None,
    hosts: tuple[str, ...],
    connector: str | None,
    tool: tuple[str, ...],
    read_only: bool,
    all_tools: bool,
    shell: bool,
    agent: str | None,
) -> Report:
    """Grant a folder, the network, a connector or a shell.

    \b
    Examples: orkas grants add --folder ~/Documents --write
              orkas grants add --agent claude --network anthropics-skills --host '*.example.com'
              orkas grants add --agent claude --connector time
    """
    folders = Folders.for_user()
    before = Grants(folders).all()
    tool = tuple(chosen_tools(tool, read_only=read_only, all_tools=all_tools))
    if hosts and not network:
        raise click.UsageError("--host goes with --network NAME, which says whose code may connect there.")
    if shell and agent and not (folder or write or network or connector or tool):
        added = [grant_changes.grant_shell(folders, agent)]
    elif folder and not (network or connector or tool or shell):
        added = [grant_changes.grant_folder(folders, folder, agent, writable=write)]
    elif network and agent and not (folder or write or connector or tool or shell):
        added = grant_changes.grant_network(folders, network, agent, hosts)
    elif connector and agent and not (folder or write or network or shell):
        added = grant_changes.grant_connector(folders, connector, tool, agent)
    else:
        raise click.UsageError(
            "Give --folder PATH [--write], or --agent with --shell, --network NAME [--host HOST]... or "
            "--connector NAME [--tool NAME]... [--read-only] [--all-tools]."
        )
    after, first = Grants(folders).all(), added[0]
    lines = [f"Granted to {grant.agent or 'every agent'}: {grant}" for grant in added]
    replaced = (old for old in before if old not in after and not old.run and not old.terms)
    lines += [f"It replaces the grant to {old}." for old in replaced]
    if first.agent and (warning := grant_changes.unknown_agent_warning(folders, first.agent)):
        lines.append(warning)
    undo = f"To undo it: orkas grants revoke {' '.join(grant.id for grant in added)}"
    return Report(_fields(first) | {"ids": [grant.id for grant in added]}, [*lines, undo])


@grants.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--agent", help="The grants that name this agent.")
@click.option("--folder", type=click.Path(path_type=Path), help="The grants of this folder.")
@click.option("--network", metavar="NAME", help="The network grants of this package, skill or connector.")
@click.option("--connector", help="This connector's grants.", shell_complete=completions.connectors)
@click.option("--all", "everything", is_flag=True, help="Every grant.")
@prints_report
def revoke(
    ids: tuple[str, ...],
    agent: str | None,
    folder: Path | None,
    network: str | None,
    connector: str | None,
    everything: bool,
) -> Report:
    """Revoke the grants that match every filter you give. A running script keeps its rights.

    \b
    Example: orkas grants revoke 3f9c21ab
    """
    if not (ids or agent or folder or network or connector or everything):
        raise click.UsageError("Give a grant's ID, --agent, --folder, --network, --connector or --all.")
    revoked = grant_changes.revoke(Folders.for_user(), ids, agent, folder, network, connector)
    if not (revoked or everything):
        raise OrkasError("unknown_grant", "No grant matches, so none was revoked. See `orkas grants list`.")
    lines = [f"Revoked from {grant.agent or 'every agent'}: {grant}" for grant in revoked]
    return Report({"revoked": [*map(_fields, revoked)]}, lines or ["No grants."])


def _fields(grant: Grant) -> dict[str, object]:
    connector = granted_connector(grant)
    tool = split_subject(grant.subject)[1] if grant.kind == CONNECTOR else None
    fields = {name: value for name, value in vars(grant).items() if name != "terms"}
    lapsed = grant_changes.has_lapsed(Folders.for_user(), grant)
    return fields | {
        "connector": connector,
        "tool": tool or None,
        "host": grant.owner and grant.host,
        "lapsed": lapsed,
    }


def _row(grant: Grant) -> tuple[str, ...]:
    source = f" ({grant.origin})" if grant.origin and not granted_connector(grant) else ""
    if grant_changes.has_lapsed(Folders.for_user(), grant):
        source = " (lapsed)"
    return grant.id, grant.agent or "all", "this run" if grant.run else "always", f"{grant}{source}"
