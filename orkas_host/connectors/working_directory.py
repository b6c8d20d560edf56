"""Chooses where a local server runs. A workspace is open to scripts, and may be a stranger's repo."""

import os
from dataclasses import replace
from pathlib import Path

from orkas_host.base.command_files import NPM_RUNNERS, relative_files
from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.config_secrets import secrets_of
from orkas_host.connectors.placeholders import required_placeholders


def with_working_directory(config: ConnectorConfig, folder: Path) -> ConnectorConfig:
    """Set the config's folder. `folder` is where the command was typed, or the project that configures it."""
    if config.folder:
        is_relative = not config.folder.startswith(("/", "~", "${"))
        return replace(config, folder=os.path.normpath(folder / config.folder)) if is_relative else config
    if any(os.path.isfile(folder / file) for file in relative_files(config.command)):
        return replace(config, folder=str(folder))
    takes_variables = any("${" in value for value in config.env.values())
    has_secrets = secrets_of(config) or required_placeholders(config) or config.allow or takes_variables
    if has_secrets and _takes_code_from_its_folder(config.command):
        return run_outside_workspace(config)
    return config


def run_outside_workspace(config: ConnectorConfig) -> ConnectorConfig:
    """Make the server run in `/`. Its relative paths still lead into the workspace."""
    program, *words = config.command
    words = [
        f"${{workspaceFolder}}/{word}" if word.partition("/")[0] in (".", "..") else word for word in words
    ]
    return replace(config, command=(program, *words), folder=os.sep)


def _takes_code_from_its_folder(command: tuple[str, ...]) -> bool:
    program = os.path.basename(command[0]) if command else ""
    return program in NPM_RUNNERS or (program.startswith("python") and "-m" in command)
