"""Options and arguments that several commands share."""

from pathlib import Path

import click

from orkas_host.cli.shared import completions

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
    help="Override a plugin's row in the agent's profile, as in shell.enabled=false. May be repeated.",
)

connector = click.argument("connector", shell_complete=completions.connectors)
skill = click.argument("name", shell_complete=completions.skills)
