"""Changing connectors. Only the user can, except that anyone can disable one."""

import os
from collections.abc import Callable

from orkas_host.base.atomic import delete_tree
from orkas_host.connectors import tool_list
from orkas_host.connectors.config import ConnectorConfig, validate_config
from orkas_host.connectors.log import log_files
from orkas_host.connectors.store import Connector, Connectors, save
from orkas_host.safety.permissions.callers import require_user
from orkas_host.safety.permissions.grants import Grants, granted_connector
from orkas_host.safety.sandbox.server import folders_of_server

ConfigChange = Callable[[str, ConnectorConfig], ConnectorConfig]


def add(connectors: Connectors, id: str, config: ConnectorConfig) -> tuple[Connector | None, Connector]:
    """Add or replace a connector, and return it as it was before and as it is now."""
    require_user(connectors.folders, "add a connector")
    return save(connectors, id, validate_config(config), os.environ.get("PATH", ""))


def edit(
    connectors: Connectors, name: str, change: ConfigChange, *, keeps_path: bool
) -> tuple[Connector | None, Connector]:
    """Store what `change` makes of its id and config. With `keeps_path`, it keeps the PATH that it had."""
    require_user(connectors.folders, "change a connector")
    old = connectors.open(id := connectors.find(name).id).stored
    search_path = old.search_path if keeps_path else os.environ.get("PATH", "")
    return save(connectors, id, validate_config(change(id, old.config)), search_path)


def set_enabled(connectors: Connectors, name: str, *, enabled: bool) -> str:
    if enabled:
        require_user(connectors.folders, "enable a connector")
    return connectors.set_enabled(name, enabled=enabled)


def remove(connectors: Connectors, name: str) -> str:
    """Delete a connector with its grants and files, so that none passes to a later one of that name."""
    folders = connectors.folders
    require_user(folders, "remove a connector")
    connectors.delete(id := connectors.find(name).id)
    Grants(folders).revoke(lambda grant: granted_connector(grant) == id)
    for folder in folders_of_server(folders, id):
        delete_tree(folder)
    for file in (tool_list.tool_list_path(folders, id), *log_files(folders, id)):
        file.unlink(missing_ok=True)
    return id
