"""Options and arguments that several commands share."""

import os
from pathlib import Path

import click

from orkas_host.base.completion import completing
from orkas_host.base.folders import Folders

workspace = click.option(
    "--workspace",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    default=".",
    help="The folder to work in. The default is the current one.",
)

attach = click.option(
    "--attach",
    "attached",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    help="A file or folder that scripts may read in this run. May be repeated.",
)

rows = click.option(
    "--row",
    "rows",
    multiple=True,
    metavar="TOML",
    help="Replace a row of the profile, as with shell.enabled=false. May be repeated.",
)


def _connectors(folders: Folders) -> list[str]:
    from orkas_host.connectors.store import Connectors
    from orkas_host.safety.callers import caller
    from orkas_host.safety.vault.store import Vault

    return [each.id for each in Connectors(folders, Vault(folders, {}), caller(folders)).all()]


def _skills(folders: Folders) -> list[str]:
    from orkas_host.app.library import Library

    return [skill.id for skill in Library(folders, os.environ).for_caller().listed]


connector = click.argument("connector", shell_complete=completing(_connectors))
skills = completing(_skills)
skill = click.argument("name", shell_complete=skills)
