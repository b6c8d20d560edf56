"""Choosing where a local server runs. A workspace is open to scripts, and may be a stranger's repo."""

import os
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.config_secrets import secrets_of
from orkas_host.connectors.placeholders import needed_by

_LOOK_AROUND = frozenset({"bunx", "npm", "npx", "pnpm", "pnpx"})


def anchored(config: ConnectorConfig, folder: Path) -> ConnectorConfig:
    """`folder` is where the command was typed, or the project whose config has it."""
    if config.folder:
        is_relative = not config.folder.startswith(("/", "~", "${"))
        return replace(config, folder=os.path.normpath(folder / config.folder)) if is_relative else config
    if any(os.path.isfile(folder / file) for file in _files_meant(config.command)):
        return replace(config, folder=str(folder))
    has_secrets = (
        secrets_of(config)
        or needed_by(config)
        or config.allow
        or any("${" in each for each in config.env.values())
    )
    if has_secrets and _takes_code_from_its_folder(config.command):
        return away_from_the_workspace(config)
    return config


def away_from_the_workspace(config: ConnectorConfig) -> ConnectorConfig:
    """Its relative paths still lead there."""
    program, *words = config.command
    words = [
        f"${{workspaceFolder}}/{word}" if word.partition("/")[0] in (".", "..") else word for word in words
    ]
    return replace(config, command=(program, *words), folder=os.sep)


def _files_meant(command: tuple[str, ...]) -> list[str]:
    """`node build/index.js` means one folder's file, and not its namesake in each workspace."""
    words = [word for at, word in enumerate(command) if word[:1] not in "/-" and (at or "/" in word)]
    modules = [word.partition(".")[0] for flag, word in pairwise(command) if flag == "-m"]
    runs_npm = bool(command) and os.path.basename(command[0]) in _LOOK_AROUND
    return [
        *words,
        *(name + ending for name in modules for ending in (".py", "/__init__.py", "/__main__.py")),
        *(
            f"node_modules/{file}"
            for word in words
            if runs_npm
            for file in (f".bin/{word}", f"{word}/package.json")
        ),
    ]


def _takes_code_from_its_folder(command: tuple[str, ...]) -> bool:
    program = os.path.basename(command[0]) if command else ""
    return program in _LOOK_AROUND or (program.startswith("python") and "-m" in command)
