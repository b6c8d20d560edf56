"""These types describe the plugin that a skill belongs to."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Kind = Literal["skill", "command", "subagent", "context"]
"""A plugin's slash commands, subagents and context file are single files, which are read like skills."""


@dataclass(frozen=True)
class PluginFile:
    kind: Kind
    place: str
    name: str


@dataclass(frozen=True)
class SettingValue:
    """This is the value of a setting that is no secret."""

    name: str
    variable: str
    value: str


@dataclass(frozen=True)
class InstalledPlugin:
    place: str
    data: Path
    """The plugin's scripts and servers may write this folder, which lasts through updates."""
    files: tuple[PluginFile, ...]
    settings: tuple[SettingValue, ...]
    connectors: tuple[str, ...]
    inactive: tuple[str, ...]
    """These are the kinds of its parts that are never activated, such as hooks."""


def plugin_variables(root: str | Path, data: str | Path) -> dict[str, str]:
    folders = {"PLUGIN_ROOT": str(root), "PLUGIN_DATA": str(data)}
    return folders | {f"CLAUDE_{name}": folder for name, folder in folders.items()}
