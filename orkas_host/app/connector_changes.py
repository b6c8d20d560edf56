"""Changing connectors. Only the user can, except to take something away."""

import os
from dataclasses import replace

from orkas_host.base.atomic import delete
from orkas_host.connectors import listing, placeholders
from orkas_host.connectors.config import Config, checked
from orkas_host.connectors.log import files_of
from orkas_host.connectors.store import Connector, Connectors, Saved
from orkas_host.safety.callers import require_user
from orkas_host.safety.grants import Grants, connector_in
from orkas_host.safety.server_cell import folders_of_server


def add(
    connectors: Connectors, id: str, config: Config, *, keeps_search_path: bool = False
) -> tuple[Connector | None, Connector]:
    """Returns the connector before and after."""
    require_user(connectors.folders, "add a connector")
    search_path = connectors.open(id).saved.search_path if keeps_search_path else os.environ.get("PATH", "")
    return store(connectors, id, checked(config), search_path)


def store(
    connectors: Connectors, id: str, config: Config, search_path: str
) -> tuple[Connector | None, Connector]:
    """For one that the user has agreed to."""

    def replacing(old: Saved | None) -> Saved:
        if old is None:
            return Saved(config, search_path)
        return replace(old, config=placeholders.keeping_values(config, old.config), search_path=search_path)

    return connectors.change(id, replacing), connectors.open(id)


def remove(connectors: Connectors, name: str) -> str:
    """What the user has decided about one connector must not pass to another of that name."""
    folders = connectors.folders
    require_user(folders, "remove a connector")
    connectors.delete(id := connectors.find(name).id)
    Grants(folders).revoke(lambda grant: connector_in(grant) == id)
    for folder in folders_of_server(folders, id):
        delete(folder)
    for file in (listing.file_of(folders, id), *files_of(folders, id)):
        file.unlink(missing_ok=True)
    return id
