"""Read and change the settings of a package's plugins. Only the user can change them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from orkas_host.connectors.plugin_servers import installed_server
from orkas_host.connectors.store import Connectors
from orkas_host.operations.secrets import Secrets
from orkas_host.packages.records import PluginSetting
from orkas_host.packages.registry import Package, Registry
from orkas_host.safety.permissions.callers import require_user
from orkas_host.safety.vault.store import Vault
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.changes.plan import PackageChange


class PluginSettings:
    def __init__(self, context: ChangeContext, package: Package) -> None:
        self.package = package
        self.known = package.record.release.contents.settings
        self._context = replace(context, no_deps=True)
        self._secrets = Secrets(Connectors(context.folders, Vault.for_command(context.folders)))

    def values(self) -> dict[str, str]:
        """Return each setting that has a value, without showing a secret."""
        defaults = {key: setting.default for key, setting in self.known.items() if setting.default}
        stored = {name: "(stored)" for owner, name in self._secrets.all() if owner == self.package.name}
        return defaults | self.package.record.settings | stored

    def change(self, read_values: Callable[[], Mapping[PluginSetting, str]]) -> None:
        from orkas_pkg.changes.apply import apply_change  # Slow to import.

        def make_plan() -> PackageChange:
            now = Registry(self._context.folders).get(self.package.name)
            plain = {each.key: text for each, text in values.items() if not each.is_sensitive}
            settings = {key: text for key, text in (now.record.settings | plain).items() if text}
            return PackageChange(now.name, now, replace(now.record, settings=settings))

        require_user(self._context.folders, "change a plugin's settings")
        values = read_values()
        for setting in (each for each in values if each.is_sensitive):
            self._secrets.set(self.package.name, setting.key, partial(values.__getitem__, setting))
        self.package = apply_change(self._context, make_plan).package

    def connector_warnings(self) -> Iterator[str]:
        """Say what the connectors need, beside these settings."""
        from orkas_host.connectors.user_input import config_warnings  # Slow to import.

        stored = self._secrets.all()
        for id, server in self.package.connectors.items():
            met = [*self.known, *(name for owner, name in stored if owner in (id, self.package.name))]
            config = replace(installed_server(self.package, server).config, values=dict.fromkeys(met, ""))
            yield from (f"{id}: {line}" for line in config_warnings(id, config))
