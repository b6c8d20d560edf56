"""Packages and marketplaces as items of `orkas sync`. Only what a lock file says of them travels."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from orkas_host.base.errors import NOT_AGREED, OrkasError
from orkas_host.base.typed_json import parse_as
from orkas_host.packages.disabled import read_disabled
from orkas_host.packages.registry import Registry
from orkas_host.packages.secrets import PackageSecrets
from orkas_host.safety.permissions.grants import Grants, package_subject
from orkas_host.safety.vault.store import Vault
from orkas_host.sync.items import JsonKind
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.lockfile import MarketPin, Pin, pin_of
from orkas_pkg.markets.store import Markets
from orkas_pkg.sources.parse import parse


class _PinnedItems(JsonKind):
    def __init__(self, context: ChangeContext) -> None:
        super().__init__(context.folders)
        self._context = context

    def read(self, name: str) -> bytes | None:
        if (content := super().read(name)) and json.loads(content)["source"].startswith(("/", "file:")):
            raise OrkasError("not_synced", "It comes from a folder of this machine, so it is not synced.")
        return content


class MarketItems(_PinnedItems):
    name = "market"

    def read_values(self) -> Mapping[str, Any]:
        markets = Markets(self._context)
        return {
            each.name: asdict(MarketPin(each.name, each.source, each.ref))
            for each in map(markets.get, markets.names())
        }

    def write_value(self, name: str, value: Any) -> None:
        markets = Markets(self._context)
        if value is None:
            markets.remove(name)
        else:
            markets.add(parse(value["source"]), value["ref"], name)


class PackageItems(_PinnedItems):
    name = "package"

    def read_values(self) -> Mapping[str, Any]:
        packages, problems = Registry(self.folders).read_all()
        if problems:
            raise OrkasError("damaged_state", problems[0].reason)
        disabled = read_disabled(self.folders)
        return {package.name: asdict(pin_of(package, disabled)) for package in packages}

    def read_value(self, name: str) -> Any:
        if name not in (registry := Registry(self.folders)).names():
            return None
        return asdict(pin_of(registry.get(name), read_disabled(self.folders)))

    def write_value(self, name: str, value: Any) -> None:
        """An install asks for itself. A new package comes without the build or servers that were refused."""
        from orkas_pkg import backup, lifecycle, sync  # Slow to import.

        if value is None:
            for kept in lifecycle.remove(replace(self._context, yes=True), name):
                self._context.progress.step(backup.backup_message(kept))
            return
        result = sync.sync(self._context, parse_as(Pin, value))
        if result.error and (result.is_refused or result.error.code not in NOT_AGREED):
            raise result.error

    def why_value_needs_consent(self, name: str, old: Any, new: Any) -> str | None:
        if not old:
            return None
        has_secrets = PackageSecrets(self.folders, Vault(self.folders, {})).names(name, old["source"])
        if new is None:
            return "That also deletes its secrets, which only this machine has." if has_secrets else None
        has_hosts = any(grant.owner == package_subject(name) for grant in Grants(self.folders).all())
        is_new_code = _code_of(old) != _code_of(new)
        return (
            "Its new code would get its secrets or hosts."
            if is_new_code and (has_secrets or has_hosts)
            else None
        )


def _code_of(pin: Mapping[str, Any]) -> list[object]:
    return [pin[name] for name in ("commit", "digest", "version", "added")]
