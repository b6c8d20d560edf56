"""Deletes a connector with its grants and files, so that none passes to a later one of that name."""

from orkas_host.base.atomic import delete_tree
from orkas_host.connectors.health import ServerHealth
from orkas_host.connectors.log import log_files
from orkas_host.connectors.plugin_servers import copies_folder
from orkas_host.connectors.restarts import starts_path
from orkas_host.connectors.store import Connectors
from orkas_host.connectors.tool_list import tool_list_path
from orkas_host.safety.permissions.grants import Grants, granted_connector
from orkas_host.safety.sandbox.server import folders_of_server


def remove_connector(connectors: Connectors, id: str) -> None:
    folders = connectors.folders
    connectors.delete(id)
    Grants(folders).revoke(lambda grant: granted_connector(grant) == id)
    for folder in (*folders_of_server(folders, id), copies_folder(folders, id)):
        delete_tree(folder)
    for file in (tool_list_path(folders, id), starts_path(folders, id), *log_files(folders, id)):
        file.unlink(missing_ok=True)
    ServerHealth(folders, id).clear()
    connectors.plugin_servers.forget(id)
