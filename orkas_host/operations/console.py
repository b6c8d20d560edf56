"""Opening the console, whose address gives all of the user's rights."""

from orkas_host.base.folders import Folders
from orkas_host.safety.permissions.callers import require_user
from orkas_host.safety.vault.store import Vault


def prepare(folders: Folders) -> None:
    """Refuse any caller but the user, and load the secrets that the console's replies must mask."""
    require_user(folders, "open the console")
    Vault.for_command(folders).learn_secrets()
