"""The vault, for a command that can ask for its passphrase."""

from orkas_host.base.folders import Folders
from orkas_host.connectors.store import Connectors
from orkas_host.projects.current import current_folder
from orkas_host.safety.permissions.callers import caller
from orkas_host.safety.vault.store import Vault


def open_connectors(*, with_project: bool = True) -> Connectors:
    """What moves connectors between the host and agents' configs must not take a project's for the user's."""
    folders, workspace = Folders.for_user(), current_folder() if with_project else None
    return Connectors(folders, Vault.for_command(folders), caller(folders), workspace=workspace)
