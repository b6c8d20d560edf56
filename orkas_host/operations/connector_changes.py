"""Changing connectors. Only the user can, except to take something away."""

import os

from orkas_host.base.atomic import delete
from orkas_host.connectors import tool_list
from orkas_host.connectors.config import ConnectorConfig, checked
from orkas_host.connectors.log import files_of
from orkas_host.connectors.store import Connector, Connectors, save
from orkas_host.safety.permissions.callers import require_user
from orkas_host.safety.permissions.grants import Grants, connector_in
from orkas_host.safety.sandbox.server import folders_of_server


def add(
    connectors: Connectors, id: str, config: ConnectorConfig, *, keeps_search_path: bool = False
) -> tuple[Connector | None, Connector]:
    """Returns the connector before and after."""
    require_user(connectors.folders, "add a connector")
    search_path = connectors.open(id).saved.search_path if keeps_search_path else os.environ.get("PATH", "")
    return save(connectors, id, checked(config), search_path)


def remove(connectors: Connectors, name: str) -> str:
    """What the user has decided about one connector must not pass to another of that name."""
    folders = connectors.folders
    require_user(folders, "remove a connector")
    connectors.delete(id := connectors.find(name).id)
    Grants(folders).revoke(lambda grant: connector_in(grant) == id)
    for folder in folders_of_server(folders, id):
        delete(folder)
    for file in (tool_list.file_of(folders, id), *files_of(folders, id)):
        file.unlink(missing_ok=True)
    return id
