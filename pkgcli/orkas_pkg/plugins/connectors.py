"""Make a package's servers connectors. Like a shim, each is a link that leads through `current`."""

import os
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.base.paths import link_target
from orkas_host.base.stored import write_stored
from orkas_host.connectors.plugin_servers import FORMAT, PluginServers, installed_server
from orkas_host.packages.registry import CURRENT, Package

SERVERS = "servers"


def write_servers(folders: Folders, package: Package, state: Path) -> None:
    """Write a new state's servers, and link them. Until the state is current, a new link dangles."""
    for id, server in package.connectors.items():
        _link(folders, package.name, id)
        file = ensure_private_folder(state / SERVERS) / f"{id}.json"
        write_stored(file, FORMAT, asdict(installed_server(package, server)))


def unusable_servers(folders: Folders, package: Package) -> Iterator[str]:
    """Yield the ids whose link or file is missing, or does not match the record."""
    for id, server in package.connectors.items():
        try:
            if PluginServers(folders).get(id) != installed_server(package, server):
                yield id
        except OrkasError:
            yield id


def ids_ever_held(folders: Folders, package: str) -> list[str]:
    return [id for id in PluginServers(folders).ids() if _holder(folders, id) == package]


def _link(folders: Folders, package: str, id: str) -> None:
    link = ensure_private_folder(folders.plugin_servers) / id
    if (holder := _holder(folders, id)) != package:
        if holder and (folders.packages / holder).exists():
            advice = "Install this package under another --name."
            raise OrkasError("name_taken", f"The package {holder} has a connector {id} too. {advice}")
        link.unlink(missing_ok=True)
        link.symlink_to(Path(os.pardir, folders.packages.name, package, CURRENT, SERVERS, f"{id}.json"))


def _holder(folders: Folders, id: str) -> str | None:
    target = link_target(str(folders.plugin_servers / id))
    return Path(target).parts[-4] if target else None
