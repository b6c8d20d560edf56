"""Tell whether skills are ready, given the secrets that their packages have."""

import os
from collections.abc import Mapping
from contextlib import suppress

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.dependencies.readiness import Readiness


def readiness_for(folders: Folders, environment: Mapping[str, str] = os.environ) -> Readiness:
    secrets: set[tuple[str, str]] = set()
    if folders.secret_hooks.exists() and folders.vault.exists():  # The vault is slow to import.
        from orkas_host.packages.secrets import PackageSecrets
        from orkas_host.safety.vault.store import Vault

        with suppress(OrkasError):  # Whatever needs a secret will say what is wrong.
            secrets = {*PackageSecrets(folders, Vault(folders, {})).hosts()}
    return Readiness(folders, environment.get("PATH", os.defpath), secrets)
