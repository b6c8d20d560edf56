"""Store the secrets that the user gives to one package's processes, as variables."""

import os
import re
from collections.abc import Collection, Mapping

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.packages.hooks import add_missing_hooks, remove_hook, write_secrets_hook
from orkas_host.safety.network.secrets import GivenSecret, SecretHosts
from orkas_host.safety.process.inherited_variables import is_reserved
from orkas_host.safety.vault.store import Vault

_PREFIX = "package/"
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")


class PackageSecrets:
    def __init__(self, folders: Folders, vault: Vault) -> None:
        self._folders = folders
        self._vault = vault

    def hosts(self) -> dict[tuple[str, str], SecretHosts]:
        """Return each secret's hosts, by its package and its name."""
        entries = sorted(self._vault.entries(_PREFIX).items())
        return {name.partition("/")[::2]: _hosts_in(entry.about) for name, entry in entries}

    def for_package(self, package: str, source: str) -> list[GivenSecret]:
        """Return a package's secrets, without those that were given to a namesake from another source."""
        found = ((name, self._vault.get(_entry(package, name))) for name in self.names(package, source))
        return [GivenSecret(name, each[1], _hosts_in(each[0])) for name, each in found if each]

    def names(self, package: str, source: str) -> list[str]:
        entries = self._vault.entries(f"{_PREFIX}{package}/")
        return [name for name, entry in entries.items() if entry.about["source"] == source]

    def revision_of(self, package: str, names: Collection[str]) -> str:
        """Return a text that changes whenever one of these secrets does. This needs no key."""
        entries = sorted(self._vault.entries(f"{_PREFIX}{package}/").items())
        return "".join(entry.about.get("revision", "") for name, entry in entries if name in names)

    def set(self, package: str, source: str, secret: GivenSecret) -> None:
        check_variable(secret.name)
        about = {"source": source, "revision": os.urandom(4).hex()}
        about |= {} if secret.hosts is None else {"hosts": " ".join(secret.hosts)}
        with self._vault.transaction() as transaction:
            transaction.put(_entry(package, secret.name), secret.value, (), **about)
            write_secrets_hook(self._folders, package)

    def remove(self, package: str, name: str | None = None) -> list[str]:
        """Remove one secret, or all without a `name`. Return the names that were removed."""
        if self._vault.file.read() is None:
            return []
        with self._vault.transaction() as transaction:
            held = self._vault.entries(f"{_PREFIX}{package}/")
            removed = [each for each in held if name in (None, each)]
            transaction.delete(*(_entry(package, each) for each in removed))
            if len(removed) == len(held):
                remove_hook(self._folders, package)
                add_missing_hooks(self._folders)
        return removed


def check_variable(name: str) -> None:
    if not _VARIABLE.fullmatch(name):
        advice = " Give the name alone: the value is asked for, or read from stdin." if "=" in name else ""
        raise OrkasError("bad_name", f"A secret is named like a variable, such as API_KEY.{advice}")
    if is_reserved(name):
        raise OrkasError("bad_name", f"{name} decides how programs run, so it cannot hold a secret.")


def _hosts_in(about: Mapping[str, str]) -> SecretHosts:
    return tuple(about["hosts"].split()) if "hosts" in about else None


def _entry(package: str, name: str) -> str:
    return f"{_PREFIX}{package}/{name}"
