"""Store the secrets that the user gives to one package's processes, as variables."""

import re

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.packages.hooks import add_missing_hooks, remove_hook, write_secrets_hook
from orkas_host.packages.registry import Package
from orkas_host.safety.process.inherited_variables import is_reserved
from orkas_host.safety.vault.store import Vault

_PREFIX = "package/"
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")


class PackageSecrets:
    def __init__(self, folders: Folders, vault: Vault) -> None:
        self._folders = folders
        self._vault = vault

    def all(self) -> list[tuple[str, str]]:
        """Return pairs of a package's name and a variable's name."""
        return sorted(entry.partition("/")[::2] for entry in self._vault.entries(_PREFIX))

    def for_package(self, package: str, source: str) -> dict[str, str]:
        """Return a package's secrets, without those that were given to a namesake from another source."""
        entries = self._vault.entries(f"{_PREFIX}{package}/")
        names = [name for name, entry in entries.items() if entry.about["source"] == source]
        return {name: found[1] for name in names if (found := self._vault.get(_entry(package, name)))}

    def set(self, package: Package, name: str, value: str) -> None:
        check_variable(name)
        with self._vault.transaction() as transaction:
            source = package.record.release.origin.source
            transaction.put(_entry(package.name, name), value, (), source=source)
            write_secrets_hook(self._folders, package.name)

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


def _entry(package: str, name: str) -> str:
    return f"{_PREFIX}{package}/{name}"
