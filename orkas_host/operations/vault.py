"""Rotating the vault's key, unlocking the vault and resetting it. Only the user can."""

import os
from collections.abc import Callable
from pathlib import Path

from orkas_host.base.folders import Folders
from orkas_host.client import requests
from orkas_host.safety.permissions.callers import require_user
from orkas_host.safety.permissions.grants import Grants, granted_connector
from orkas_host.safety.vault.keys import PASSPHRASE, KeyStorage
from orkas_host.safety.vault.store import Vault


def rotate_key(folders: Folders, home: KeyStorage | None) -> tuple[KeyStorage | None, str]:
    """Return where the new key is kept, as a kind of place and in words."""
    require_user(folders, "change the vault's key")
    (vault := Vault.for_command(folders)).rotate(home)
    return vault.key_location() or (None, "")


def unlock(folders: Folders, read_passphrase: Callable[[], str]) -> bool:
    """Unlock the keyring, or give the service the passphrase. Return whether it has needed a passphrase."""
    require_user(folders, "unlock the vault")
    home, _ = (vault := Vault.for_command(folders)).key_location() or (None, "")
    if home == "passphrase":
        requests.unlock(folders, os.environ.get(PASSPHRASE) or read_passphrase())
    else:
        vault.unlock()
    return home == "passphrase"


def reset(folders: Folders, confirm: Callable[[str], None]) -> Path | None:
    """Start an empty vault unless `confirm` raises, and return where the old one is kept."""
    require_user(folders, "reset the vault")
    confirm("Give up all connectors, logins and secrets?")
    kept = Vault(folders, {}).reset()
    Grants(folders).revoke(lambda grant: granted_connector(grant) is not None)
    return kept
