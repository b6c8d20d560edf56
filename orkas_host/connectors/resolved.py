"""Resolves a connector for one caller: its placeholders are filled in for that caller's workspace."""

import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from orkas_host.base import masking
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.paths import identity_of
from orkas_host.connectors.catalogue import is_stateless
from orkas_host.connectors.config import ConnectorConfig, validate_config
from orkas_host.connectors.config_secrets import secrets_of
from orkas_host.connectors.placeholders import expand_home_in, fill_placeholders, placeholder_names
from orkas_host.connectors.plugin_servers import InstalledServer, server_variables
from orkas_host.connectors.project_servers import in_project
from orkas_host.connectors.store import Connectors
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.vault.store import Vault

MAX_REPLY_BYTES = 256 << 20

Streams = tuple[Any, Any]
"""These are the SDK's read and write streams, whose types it keeps private."""
Serve = Callable[[AbstractAsyncContextManager[Streams]], Awaitable[None]]


@dataclass(frozen=True, repr=False)
class ResolvedConnector:
    id: str
    revision: str
    config: ConnectorConfig
    raw_config: ConnectorConfig
    """This is the config as written, with its placeholders."""
    search_path: str
    run: Run
    """This is the first caller's run, with the variables that a server is started from."""
    workspace_id: tuple[int, int]
    folders: Folders
    vault: Vault
    vault_name: str
    plugin: InstalledServer | None

    @cached_property
    def start_key(self) -> tuple[str, ...]:
        """Servers start alike if their workspace, placeholders' values, nice value and limits agree."""
        inherited = self.run.inherited if self.config.transport == "stdio" else None
        place = str(self.workspace), str(self.workspace_id)
        return self.id, self.revision, *place, repr(vars(self.config)), repr(inherited and inherited.as_key())

    @cached_property
    def key(self) -> tuple[str, ...]:
        """Callers with the same key use one server."""
        return *self.start_key, "" if self.is_shared else state_owner(self.run)

    @property
    def is_shared(self) -> bool:
        return is_stateless(self.id) if self.config.shared is None else self.config.shared

    @property
    def roots(self) -> list[Path]:
        """Return the workspace and the folders in the command, since roots replace those in some servers."""
        paths = (word for word in self.config.command[1:] if word.startswith(("/", ".")))
        start = self.workspace / self.config.folder
        named = (Path(os.path.normpath(start / path)) for path in paths if os.path.isdir(start / path))
        return [*dict.fromkeys([*([self.workspace] if self.workspace.name else []), *named])]

    @property
    def workspace(self) -> Path:
        return self.run.workspace

    @property
    def environment(self) -> Mapping[str, str]:
        return self.run.environment

    @property
    def has_same_workspace(self) -> bool:
        """Return whether the workspace's path still means the same folder. A server stays in the old one."""
        return identity_of(str(self.workspace)) == self.workspace_id


def state_owner(run: Run) -> str:
    """Return to whom a server's state belongs. One command is too short for that, so an agent's share it."""
    if run.conversation:
        return f"{run.actor} in {run.conversation}"
    return f"the commands of {run.agent} in {run.workspace}" if run.is_command else run.id


def resolve_connector(
    connectors: Connectors, id: str, run: Run, environment: Mapping[str, str]
) -> ResolvedConnector:
    connector = connectors.open(id)
    written = connector.stored.config
    if connector.plugin and connector.plugin.is_from_manifest:
        written = in_project(written, connector.plugin.project)
    folders = server_variables(connectors.folders, id, connector.plugin) if connector.plugin else {}
    config = fill_placeholders(id, written, run.workspace, {**environment, **folders})
    if not connector.plugin:  # In a plugin's own config, `~` is the server's private home.
        config = expand_home_in(config, environment.get("HOME", "~"))
    masking.register_secrets(
        secrets_of(config, [(name, environment.get(name, "")) for name in placeholder_names(written)])
    )
    try:
        validate_config(config, is_filled=True)
    except OrkasError as error:
        raise OrkasError(
            error.code, f"{id} cannot be used with its placeholders filled in. {error}"
        ) from error
    return ResolvedConnector(
        id,
        connector.revision,
        config,
        written,
        connector.stored.search_path,
        replace(run, environment=environment),
        identity_of(str(run.workspace)),
        connectors.folders,
        connectors.vault,
        connector.vault_name,
        connector.plugin,
    )
