"""Reads the servers that installed plugins bring.

Each is a file in its package's current state, with a link under its connector's id. So it changes in the same
atomic step as the package. What the user adds to it, such as a secret, is kept in the vault.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from orkas_host.base.atomic import delete_tree
from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.base.names import PLUGIN_CONNECTOR_PREFIX
from orkas_host.base.stored import CachedReader
from orkas_host.base.typed_json import parse_as
from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.containers import known_engine_sockets
from orkas_host.connectors.placeholders import INPUT, placeholder_names, with_defaults
from orkas_host.connectors.stand_ins import has_proxy, with_secret
from orkas_host.packages.records import PluginServer
from orkas_host.packages.registry import Package
from orkas_host.safety.network.secrets import GivenSecret
from orkas_skills.plugin import plugin_variables

FORMAT = 1
ROOT, DATA = "${PLUGIN_ROOT}", "${PLUGIN_DATA}"

_DISABLED = ".disabled"
_REPAIR = "To restore it, run: orkas doctor --repair"


@dataclass(frozen=True)
class InstalledServer:
    package: str
    name: str
    source: str
    config: ConnectorConfig
    files: str
    """This is the plugin's folder, in the package's tree or in its built copy."""
    data: str
    search_path: str
    project: str = ""
    """This is the top of the project that brings it."""
    scripts: str = ""
    """This is a digest of the project's own code that it runs."""
    loads: tuple[str, ...] = ()
    """It has a secret or a host, and looks for packages in the project at these paths."""

    @property
    def is_from_manifest(self) -> bool:
        """Return whether a project names it itself, and not through a plugin."""
        return self.project == self.files

    @cached_property
    def uses_files(self) -> bool:
        return "PLUGIN_ROOT" in repr(vars(self.config))

    @cached_property
    def placeholders(self) -> list[str]:
        return placeholder_names(self.config)

    @cached_property
    def revision(self) -> str:
        """Return a digest of what runs. That includes the version, if it is the plugin's own code."""
        return _digest(self.source, vars(self.config), self.scripts or (self.uses_files and self.files))

    @cached_property
    def recipient(self) -> str:
        """Return a digest of who gets the user's secrets and login, so that no update redirects them."""
        return _digest(self.source, with_defaults(self.config.url, "").split("/")[:3])


class PluginServers:
    def __init__(self, folders: Folders) -> None:
        self._folder = folders.plugin_servers

    def ids(self) -> list[str]:
        """Return every id that a package has had. `get` tells which are in its present version."""
        try:
            return [name for name in os.listdir(self._folder) if name.startswith(PLUGIN_CONNECTOR_PREFIX)]
        except FileNotFoundError:
            return []

    def get(self, id: str) -> InstalledServer | None:
        if not id.startswith(PLUGIN_CONNECTOR_PREFIX) or id not in self.ids():
            return None
        try:
            return _reader_for(id).read(self._folder / id)
        except FileNotFoundError:
            return None

    def is_enabled(self, id: str) -> bool:
        return not os.path.exists(self._marker(id))

    def set_enabled(self, id: str, *, enabled: bool) -> None:
        """Use a file, since disabling must work without the vault's key."""
        if enabled:
            self._marker(id).unlink(missing_ok=True)
        else:
            ensure_private_folder(self._folder)
            self._marker(id).touch()

    def forget(self, id: str) -> None:
        for file in (self._marker(id), self._folder / id):
            file.unlink(missing_ok=True)

    def _marker(self, id: str) -> Path:
        return self._folder / f"{_DISABLED}-{id}"


def installed_server(package: Package, server: PluginServer) -> InstalledServer:
    record, runtime = package.record, package.runtime
    plugin = package.installed(declared := record.release.contents.servers[server])
    # A default stays in the config, where consent covers it. These values are the user's own.
    values = {
        INPUT + each.key: record.settings[each.key]
        for each in declared.settings
        if each.key in record.settings
    }
    python = runtime.virtualenv_for(server.scripts[0] if server.scripts else plugin.place)
    return InstalledServer(
        package.owner,
        server.name,
        record.release.origin.source,
        replace(config_from_json(server.config), values=values),
        str((runtime.built_copy or package.tree) / plugin.place),
        str(plugin.data),
        os.pathsep.join([*([str(python / "bin")] if python else ()), record.search_path]),
    )


def config_to_json(config: ConnectorConfig) -> str:
    return json.dumps(asdict(config))


def config_from_json(text: str) -> ConnectorConfig:
    return parse_as(ConnectorConfig, json.loads(text))


def with_edits(
    config: ConnectorConfig, original: ConnectorConfig, edited: ConnectorConfig
) -> ConnectorConfig:
    """Return the plugin's present `config`, with the changes that the user once made to `original`."""
    changes: dict[str, Any] = {}
    for name in (field.name for field in fields(config)):
        now, was, theirs = (getattr(each, name) for each in (config, original, edited))
        if isinstance(now, dict):
            kept = {key: value for key, value in now.items() if key in theirs or key not in was}
            changes[name] = kept | {key: value for key, value in theirs.items() if value != was.get(key)}
        elif theirs != was:
            changes[name] = theirs
    return replace(config, **changes)


def with_package_secrets(server: InstalledServer, secrets: Iterable[GivenSecret]) -> ConnectorConfig:
    """Fill in the secrets of its package that it names. Only one that needs a value itself gets that."""
    config = server.config
    needs_values = config.transport != "stdio" or known_engine_sockets(config)
    for secret in (each for each in secrets if each.name in server.placeholders):
        if needs_values or secret.hosts is None or has_proxy(config):
            config = with_secret(config, replace(secret, hosts=None) if needs_values else secret)
    return config


def without_shared_values(
    edited: ConnectorConfig, original: ConnectorConfig
) -> tuple[ConnectorConfig, ConnectorConfig]:
    """Return both without the package's values, so that no copy outlasts a secret's removal."""
    own = {name: value for name, value in edited.values.items() if value != original.values.get(name)}
    return replace(edited, values=own), replace(original, values={})


def copies_folder(folders: Folders, id: str) -> Path:
    return folders.server_caches / f"{id}.files"


def server_variables(folders: Folders, id: str, server: InstalledServer) -> dict[str, str]:
    root = copies_folder(folders, id) / _digest(server.files) if server.uses_files else server.files
    return plugin_variables(os.path.realpath(root), os.path.realpath(server.data))


def prepare_folders(folders: Folders, id: str, server: InstalledServer) -> list[str]:
    """Return the folders that a server may write. Many install or build in their own, so that is a copy."""
    ensure_private_folder(Path(server.data))
    root, data = map(server_variables(folders, id, server).__getitem__, ("PLUGIN_ROOT", "PLUGIN_DATA"))
    if server.uses_files and not os.path.exists(root):
        copies = ensure_private_folder(copies_folder(folders, id))
        for old in sorted(copies.glob("[0-9a-f]*"), key=os.path.getctime)[:-1]:  # The last may still run.
            delete_tree(old)
        with TemporaryDirectory(dir=copies) as work:
            copy = shutil.copytree(server.files, f"{work}/copy", symlinks=True)
            try:
                os.rename(copy, root)
            except OSError:
                if not os.path.exists(root):  # Otherwise another start has come first.
                    raise
    return [data, root] if server.uses_files else [data]


@lru_cache(maxsize=1024)
def _reader_for(_id: str) -> CachedReader[InstalledServer]:
    return CachedReader(FORMAT, partial(parse_as, InstalledServer), _REPAIR)


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]
