"""Values that the user gives to one package's processes, as variables."""

import re

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.packages.hooks import add_missing_hooks, remove_hook, write_hook
from orkas_host.packages.registry import Package
from orkas_host.safety.process.environment import is_reserved
from orkas_host.safety.vault.store import Vault

_PREFIX = "package/"
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")


class PackageSecrets:
    def __init__(self, folders: Folders, vault: Vault) -> None:
        self._folders = folders
        self._vault = vault

    def all(self) -> list[tuple[str, str]]:
        """Each package's name with a variable's."""
        return sorted(each.partition("/")[::2] for each in self._vault.entries(_PREFIX))

    def of(self, package: str, source: str) -> dict[str, str]:
        """None of those that were given to a namesake from another source."""
        entries = self._vault.entries(f"{_PREFIX}{package}/")
        names = [name for name, entry in entries.items() if entry.about["source"] == source]
        return {name: found[1] for name in names if (found := self._vault.get(_entry(package, name)))}

    def set(self, package: Package, name: str, value: str) -> None:
        check_variable(name)
        with self._vault.changing() as draft:
            draft.put(_entry(package.name, name), value, (), source=package.record.release.origin.source)
            write_hook(self._folders, package.name, has_secrets=True)

    def remove(self, package: str, name: str | None = None) -> list[str]:
        """Without a `name`, all of them. Returns those that there were."""
        if self._vault.file.read() is None:
            return []
        with self._vault.changing() as draft:
            held = self._vault.entries(f"{_PREFIX}{package}/")
            meant = [each for each in held if name in (None, each)]
            draft.delete(*(_entry(package, each) for each in meant))
            if len(meant) == len(held):
                remove_hook(self._folders, package)
                add_missing_hooks(self._folders)
        return meant


def check_variable(name: str) -> None:
    if not _VARIABLE.fullmatch(name):
        advice = "Give the name alone: the value is asked for, or read from stdin." * ("=" in name)
        raise OrkasError("bad_name", f"A secret is named like a variable, such as API_KEY. {advice}".strip())
    if is_reserved(name):
        raise OrkasError("bad_name", f"{name} decides how programs run, so it cannot hold a secret.")


def _entry(package: str, name: str) -> str:
    return f"{_PREFIX}{package}/{name}"
