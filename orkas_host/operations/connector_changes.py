"""Changing connectors. Only the user can, except that anyone can disable one."""

import os
from collections.abc import Callable

from orkas_host.base.errors import OrkasError
from orkas_host.base.names import PROJECT_CONNECTOR_PREFIX
from orkas_host.connectors.config import ConnectorConfig, validate_config
from orkas_host.connectors.config_secrets import secret_names
from orkas_host.connectors.placeholders import with_stored_values
from orkas_host.connectors.removal import remove_connector
from orkas_host.connectors.store import LOGIN_PREFIX, ORIGINAL_PREFIX, Connector, Connectors, save
from orkas_host.operations.approvals import withdraw_outdated
from orkas_host.safety.permissions.callers import require_user

ConfigChange = Callable[[str, ConnectorConfig], ConnectorConfig]


def add(
    connectors: Connectors, id: str, config: ConnectorConfig, confirm_loss: Callable[[str], None]
) -> tuple[Connector | None, Connector]:
    """Add or replace a connector, and return it as it was before and as it is now."""
    require_user(connectors.folders, "add a connector")
    if loss := describe_loss(connectors, id, validate_config(config)):
        confirm_loss(loss)
    return _save(connectors, id, config, os.environ.get("PATH", ""))


def describe_loss(connectors: Connectors, id: str, config: ConnectorConfig) -> str | None:
    """Say which secrets would be deleted if `config` replaced the connector. A new value is no loss."""
    if (connector := connectors.get_unless_damaged(id)) is None:
        return None
    old = connector.stored.config
    lost = sorted(secret_names(old) - secret_names(with_stored_values(config, old)))
    is_logged_in = connector.vault_name in connectors.vault.entries(LOGIN_PREFIX)
    lost += ["its login"] if is_logged_in and (old.url, old.oauth) != (config.url, config.oauth) else []
    advice = f"`orkas mcp edit {id}` changes it and keeps the rest."
    return f"Replacing {id} deletes these secrets: {', '.join(lost)}. {advice}" if lost else None


def edit(
    connectors: Connectors, name: str, change: ConfigChange, *, keeps_path: bool
) -> tuple[Connector | None, Connector]:
    """Store what `change` makes of its id and config. With `keeps_path`, it keeps the PATH that it had."""
    require_user(connectors.folders, "change a connector")
    old = connectors.open(id := connectors.find(name).id).stored
    search_path = old.search_path if keeps_path else os.environ.get("PATH", "")
    return _save(connectors, id, validate_config(change(id, old.config)), search_path)


def _save(
    connectors: Connectors, id: str, config: ConnectorConfig, search_path: str
) -> tuple[Connector | None, Connector]:
    saved = save(connectors, id, config, search_path)
    withdraw_outdated(connectors.folders)
    return saved


def set_enabled(connectors: Connectors, name: str, *, enabled: bool) -> str:
    if enabled:
        require_user(connectors.folders, "enable a connector")
    id = connectors.set_enabled(name, enabled=enabled)
    withdraw_outdated(connectors.folders)
    return id


def remove(connectors: Connectors, name: str, confirm_loss: Callable[[str], None]) -> str:
    require_user(connectors.folders, "remove a connector")
    if (found := connectors.find(name)).id.startswith(PROJECT_CONNECTOR_PREFIX):
        advice = f"Run `orkas mcp disable {found.id}` for yourself, or `orkas project remove` for everyone."
        raise OrkasError("in_package", f"{found.id} belongs to the project {found.projects[0]}. {advice}")
    if found.package:
        advice = f"Run `orkas mcp disable {found.id}`, or `orkas pkg remove {found.package}`."
        raise OrkasError("in_package", f"{found.id} belongs to the package {found.package}. {advice}")
    if connectors.vault.entries(f"{ORIGINAL_PREFIX}{found.id}@"):
        advice = f"`orkas mcp export {found.id} --to AGENT` puts it back."
        confirm_loss(f"{found.id} was moved out of an agent's config, and this is its only copy. {advice}")
    remove_connector(connectors, found.id)
    withdraw_outdated(connectors.folders)
    return found.id
