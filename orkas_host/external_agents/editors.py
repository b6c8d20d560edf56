"""Cursor and VS Code, which can be connected but not started."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from orkas_host.external_agents.protocol import (
    SERVER,
    BridgeCommand,
    ConfigEntry,
    Environment,
    folder_in,
    home_in,
)


class Cursor:
    def settings(self, bridge: BridgeCommand, environment: Environment) -> list[ConfigEntry]:
        return [
            ConfigEntry(home_in(environment) / ".cursor/mcp.json", ("mcpServers", SERVER), _entry(bridge))
        ]

    def skill_folder(self, environment: Environment) -> Path:
        return home_in(environment) / ".cursor/skills"


class VsCode:
    def settings(self, bridge: BridgeCommand, environment: Environment) -> list[ConfigEntry]:
        on_linux = folder_in(environment, "XDG_CONFIG_HOME", ".config")
        config = (
            home_in(environment) / "Library/Application Support" if sys.platform == "darwin" else on_linux
        )
        return [ConfigEntry(config / "Code/User/mcp.json", ("servers", SERVER), _entry(bridge))]

    def skill_folder(self, environment: Environment) -> Path:
        return home_in(environment) / ".copilot/skills"


def _entry(bridge: BridgeCommand) -> dict[str, Any]:
    """An editor does not start a user's server in the project."""
    in_project = replace(bridge, arguments=(*bridge.arguments, "--workspace", "${workspaceFolder}"))
    return {"type": "stdio", **in_project.entry}
