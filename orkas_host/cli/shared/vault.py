"""The vault, for a command that can ask for its passphrase."""

from orkas_host.base.folders import Folders
from orkas_host.connectors.store import Connectors
from orkas_host.projects.current import current_folder
from orkas_host.safety.permissions.callers import caller
from orkas_host.safety.vault.store import Vault


def open_connectors() -> Connectors:
    folders = Folders.for_user()
    return Connectors(folders, Vault.for_command(folders), caller(folders), workspace=current_folder())
