"""Planning `orkas setup`, and its steps that no other command has. Only the user can."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from orkas_host.base.agent_paths import AGENT_PATHS, bridge_config, expand
from orkas_host.base.folders import Folders
from orkas_host.external_agents.registry import AGENTS, COMMAND_LINE_AGENTS
from orkas_host.operations import agent_connections
from orkas_host.packages import shell_path
from orkas_host.packages.library import Library
from orkas_host.providers.embeddings.choice import read_choice
from orkas_host.safety.permissions.callers import require_user


@dataclass(frozen=True)
class SetupPlan:
    found: list[str]
    to_connect: dict[str, Path]
    skills: list[str]
    """Only the agent in whose folder they lie has these skills."""
    lacks_model: bool
    start_up_file: Path | None
    """The shims are put on the PATH in this file."""


def plan(folders: Folders) -> SetupPlan:
    require_user(folders, "set up the agents")
    found = installed_agents()
    working = agent_connections.working(folders)
    listed = Library(folders, os.environ).for_user().listed
    return SetupPlan(
        found,
        {name: bridge_config(name, os.environ) for name in found if name not in working},
        [skill.id for skill in listed if skill.tier == "global"],
        read_choice(folders) is None,
        shell_path.file_to_change(folders),
    )


def installed_agents() -> list[str]:
    return [*filter(_is_installed, AGENTS)]


def _is_installed(agent: str) -> bool:
    config, own_folder = bridge_config(agent, os.environ), expand(AGENT_PATHS[agent].private[0], os.environ)
    is_on_path = agent in COMMAND_LINE_AGENTS and shutil.which(agent)
    has_config_folder = agent != "claude" and config.parent.is_dir()  # Claude Code's lies in the home folder.
    return bool(is_on_path) or config.exists() or own_folder.is_dir() or has_config_folder
