"""Adding the bridge to agents' configs, removing it, and checking that it still works."""

import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from orkas_bridge.names import PROGRAM
from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.folders import Folders
from orkas_host.client import requests
from orkas_host.external_agents import bridge_command
from orkas_host.external_agents.config_files import ConfigFile
from orkas_host.external_agents.connections import Connections, agent_name_in, command_of, is_bridge
from orkas_host.external_agents.protocol import SERVER, ConfigEntry
from orkas_host.external_agents.registry import AGENTS, find_agent
from orkas_host.safety.permissions.callers import require_user

START_SECONDS = 60

_INITIALIZE_PARAMS = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "doctor", "version": "1"},
}


@dataclass(frozen=True)
class AgentConnection:
    agent: str
    path: Path
    fault: str | None
    runs_as: str
    """Its grants and allow-lists use this name."""


def connect(folders: Folders, given: str) -> tuple[str, list[Path], list[Path]]:
    """Return the agent's name, its config files, and those of them that were changed."""
    name, _ = find_agent(given, AGENTS)
    require_user(folders, "connect an agent")
    entries = config_entries(folders, name)
    return name, [entry.file for entry in entries], Connections(folders).connect(name, entries)


def ensure_connected(folders: Folders, name: str) -> None:
    """Connect an agent unless it is, and raise if it still cannot reach the bridge."""
    if name not in working(folders):
        connect(folders, name)
        for each in connections(folders):
            if each.agent == name and each.fault:
                raise OrkasError("not_connected", f"{name} is not connected by {each.path}: {each.fault}.")


def working(folders: Folders) -> set[str]:
    return {each.agent for each in connections(folders) if not each.fault}


def disconnect(folders: Folders, given: str) -> tuple[str, list[Path]]:
    name, _ = find_agent(given, AGENTS)
    require_user(folders, "disconnect an agent")
    return name, Connections(folders).disconnect(name, config_entries(folders, name)[0])


def connections(folders: Folders) -> Iterator[AgentConnection]:
    """Yield the connections that `connect` has made, and those that the user has written by hand."""
    recorded = {each.agent: Path(each.file) for each in Connections(folders).additions() if not each.item}
    for name in AGENTS:
        wanted = config_entries(folders, name)[0]
        file = recorded.get(name, wanted.file)
        try:
            config = ConfigFile(file)
            if is_bridge(config.get(wanted.path)) or name in recorded:
                runs_as = agent_name_in(config.get(wanted.path)) or name
                yield AgentConnection(name, file, _fault(config, wanted), runs_as)
        except (OrkasError, OSError) as error:
            if name in recorded:
                yield AgentConnection(name, file, describe_error(error).rstrip("."), name)


def bridge_answers(folders: Folders) -> bool:
    """Start the bridge with as few variables as any agent gives it, and return whether it answers."""
    from orkas_host.safety.process.spawn import Command, run_helper  # Slow to import.

    bridge = bridge_command.for_config(folders, "doctor")
    environment = {name: os.environ[name] for name in ("HOME", "PATH") if name in os.environ}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": _INITIALIZE_PARAMS})
    command = Command([bridge.program, *bridge.arguments], Path(os.sep), environment, bridge.variables)
    # Start the service first, since one that the helper started would end with the helper.
    with requests.open_run(folders, "doctor", Path(os.sep)):
        return b"serverInfo" in run_helper(command, f"{request}\n".encode(), START_SECONDS)


def _fault(config: ConfigFile, wanted: ConfigEntry) -> str | None:
    entry = config.get(wanted.path)
    assert isinstance(wanted.value, dict)
    if not is_bridge(entry):
        return "the bridge is no longer in it"
    if not (program := shutil.which(first := command_of(entry)[0])):
        return f"it starts {first}, which is gone"
    if os.path.basename(first) == PROGRAM and not os.path.samefile(program, bridge_command.program_path()):
        return f"it starts {program}, which is another installation"
    if entry.get("enabled") is False or entry.get("disabled") is True:
        return "the bridge is switched off in it"
    if _is_left_out(config):
        return f"its mcp.allowed or mcp.excluded leaves out {SERVER}, which you must change by hand"
    theirs, ours = (each.get("env") or each.get("environment") or {} for each in (entry, wanted.value))
    if not isinstance(theirs, dict) or theirs.get("ORKAS_HOME") != ours.get("ORKAS_HOME"):
        return "its bridge has another ORKAS_HOME than this command"
    return None


def _is_left_out(config: ConfigFile) -> bool:
    """Return whether Gemini CLI's allowed or excluded list keeps the bridge out."""
    allowed, excluded = (config.get(("mcp", name)) for name in ("allowed", "excluded"))
    is_unlisted = isinstance(allowed, list) and bool(allowed) and SERVER not in allowed
    return is_unlisted or (isinstance(excluded, list) and SERVER in excluded)


def config_entries(folders: Folders, name: str) -> list[ConfigEntry]:
    return list(AGENTS[name].config_entries(bridge_command.for_config(folders, name), os.environ))
