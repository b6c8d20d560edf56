"""`orkas connect` and `orkas disconnect`."""

import click

from orkas_host.base.completion import name_completer
from orkas_host.base.folders import Folders
from orkas_host.base.terminal import Report, prints_report
from orkas_host.external_agents.originals import OriginalEntries
from orkas_host.external_agents.registry import AGENTS
from orkas_host.operations import agent_connections
from orkas_host.safety.vault.store import Vault

_agent = click.argument("agent", shell_complete=name_completer(lambda _folders: AGENTS))


@click.command()
@_agent
@prints_report
def connect(agent: str) -> Report:
    """Give an agent your skills and connectors, until you disconnect it.

    AGENT is claude, codex, gemini, opencode, cursor or vscode. This adds one MCP server, orkas-bridge, to
    its config file, and keeps the comments and other settings there.

    \b
    Example: orkas connect claude
    """
    name, files, changed = agent_connections.connect(Folders.for_user(), agent)
    lines = [f"{name} is connected already, in {files[0]}."]
    if changed:
        lines = [
            f"Connected {name}, in {' and '.join(map(str, changed))}. Restart it if it is running.",
            f"To answer its requests: orkas approvals watch. To undo this: orkas disconnect {name}",
        ]
    return Report({"agent": name, "path": files[0], "changed": changed}, lines)


@click.command()
@_agent
@prints_report
def disconnect(agent: str) -> Report:
    """Remove what `orkas connect` has added to an agent's config.

    \b
    Example: orkas disconnect claude
    """
    name, changed = agent_connections.disconnect(Folders.for_user(), agent)
    files = " and ".join(map(str, changed))
    line = f"Disconnected {name}, in {files}." if changed else f"{name} was not connected."
    moved = OriginalEntries(Vault(Folders.for_user(), {})).count_for(name)
    hint = (
        [f"To give it back the servers that were moved from it: orkas mcp export --to {name}"]
        if moved
        else []
    )
    return Report({"agent": name, "changed": changed}, [line, *hint])
