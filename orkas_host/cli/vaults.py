"""The vault, for a command that can ask for its passphrase."""

import click

from orkas_host.base.folders import Folders
from orkas_host.connectors.store import Connectors
from orkas_host.safety.vault.store import Vault


def users_connectors() -> Connectors:
    return Connectors(folders := Folders.of_user(), Vault.of_command(folders))


def ask(question: str, *, hidden: bool) -> str:
    return str(click.prompt(question, default="", show_default=False, hide_input=hidden, err=True)).strip()
