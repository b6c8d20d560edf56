"""Unlocking the vault for a command that has the service talk to a server."""

import os
from collections.abc import Callable
from typing import TypeVar

from orkas_host.base.errors import OrkasError
from orkas_host.base.terminal import can_ask
from orkas_host.cli.approvals.prompts import asking_about_own_code
from orkas_host.cli.shared.vault import open_connectors
from orkas_host.connectors.store import Connectors
from orkas_host.safety.permissions.runs import USER
from orkas_host.safety.vault.keys import PASSPHRASE, ask_passphrase

T = TypeVar("T")


def with_unlocked_service(send: Callable[[Connectors], T]) -> T:
    """Send a request. If the vault is locked, have the user unlock it, and send the request again."""
    connectors = open_connectors()
    try:
        with asking_about_own_code(connectors.folders):
            return send(connectors)
    except OrkasError as error:
        if not (error.code == "vault_locked" and can_ask() and connectors.agent == USER):
            raise
    if (connectors.vault.key_location() or [None])[0] == "passphrase":
        os.environ[PASSPHRASE] = ask_passphrase(False)
    else:
        connectors.vault.unlock()
    with asking_about_own_code(connectors.folders):
        return send(connectors)
