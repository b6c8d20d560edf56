"""The vault, for a command that can ask for its passphrase."""

from orkas_host.base.folders import Folders
from orkas_host.connectors.store import Connectors
from orkas_host.safety.permissions.callers import caller
from orkas_host.safety.vault.store import Vault


def open_connectors() -> Connectors:
    return Connectors(folders := Folders.for_user(), Vault.for_command(folders), caller(folders))
