"""Stores the user's connectors in the vault, and what the user adds to those of plugins."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.names import (
    CUSTOM_CONNECTOR_PREFIX,
    PLUGIN_CONNECTOR_PREFIX,
    PROJECT_CONNECTOR_PREFIX,
    name_from,
    short_name,
)
from orkas_host.base.text import did_you_mean
from orkas_host.base.typed_json import parse_as
from orkas_host.connectors import catalogue, placeholders
from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.config_secrets import secrets_of
from orkas_host.connectors.plugin_servers import (
    InstalledServer,
    PluginServers,
    with_edits,
    with_package_secrets,
    without_shared_values,
)
from orkas_host.connectors.stand_ins import has_proxy
from orkas_host.packages.secrets import PackageSecrets
from orkas_host.projects.current import project_of, trusted_project_at
from orkas_host.safety.permissions.allow_lists import AllowLists, list_allows
from orkas_host.safety.permissions.runs import USER
from orkas_host.safety.vault.store import DAMAGED_ENTRY, Vault, VaultEntry, VaultTransaction
from orkas_skills.resolver import withdrawn_error

LOGIN_PREFIX = "login/"
ORIGINAL_PREFIX = "original/"
"""The entries that were moved out of agents' configs are kept under this."""
KEPT_REVISIONS = 10

_PREFIX = "connector/"


@dataclass(frozen=True)
class ConnectorSummary:
    """Holds what is known of a connector without the vault's key."""

    id: str
    transport: str
    enabled: bool
    revision: str
    """The revision is random, and new with each change of the config. A digest could give a password away."""
    values: tuple[str, ...]
    """These are the names of the values that are stored for its placeholders."""
    secret_hosts: Mapping[str, Sequence[str]] = field(compare=False)
    package: str | None = None
    """This is set if it belongs to a plugin."""
    projects: tuple[str, ...] = ()


@dataclass(frozen=True, repr=False)
class StoredConnector:
    config: ConnectorConfig
    search_path: str
    """This is the PATH that it was added under. An agent that a desktop starts often has next to none."""
    source: str = ""
    """This names the file and the entry that it was imported from."""
    imported: ConnectorConfig | None = None
    """This is the config as it was imported. The user may have edited `config` since."""
    earlier: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """These are earlier revisions as shown, so that a request can say what has changed since a grant."""


@dataclass(frozen=True)
class Connector:
    id: str
    revision: str
    stored: StoredConnector
    plugin: InstalledServer | None = None

    @property
    def vault_name(self) -> str:
        return _vault_name(self.id, self.plugin)


class Connectors:
    def __init__(
        self, folders: Folders, vault: Vault, agent: str = USER, *others: str, workspace: Path | None = None
    ) -> None:
        """An `agent` finds only those on its allow-list, and on those of the `others`."""
        self.workspace = workspace
        self._last_project: tuple[object, dict[str, InstalledServer]] = (None, {})
        self.folders = folders
        self.vault = vault
        self.agent = agent
        self.plugin_servers = PluginServers(folders)
        self._package_secrets = PackageSecrets(folders, vault)
        self._restricted_agents = () if agent == USER else (agent, *others)

    def all(self) -> list[ConnectorSummary]:
        entries = self.vault.entries(_PREFIX)
        ids = filter(
            self._is_allowed, sorted([*entries, *self.plugin_servers.ids(), *self._project_servers()])
        )
        return [summary for id in ids if (summary := self._summary(id, entries))]

    def stored_for_projects(self) -> list[ConnectorSummary]:
        """Return what is stored for projects' connectors, even those that wait for the user or are gone."""
        entries = self.vault.entries(_PREFIX).items()
        found = (
            (name.partition("@")[0], each)
            for name, each in entries
            if name.startswith(PROJECT_CONNECTOR_PREFIX)
        )
        return [_summary(id, entry.about) for id, entry in found if self._is_allowed(id)]

    def _project_servers(self, id: str = "") -> dict[str, InstalledServer]:
        """Return the servers of the project that `id` belongs to, or else of the workspace's."""
        project, last = project_of(self.folders, id, self.workspace), self._last_project
        if project is None:
            return {}
        if project is not last[0]:
            from orkas_host.connectors.project_servers import servers_of  # Slow to import.

            last = self._last_project = project, dict(servers_of(self.folders, project))
        return last[1]

    def _server(self, id: str) -> InstalledServer | None:
        if id.startswith(PROJECT_CONNECTOR_PREFIX):
            return self._project_servers(id).get(id)
        return self.plugin_servers.get(id)

    def find(self, name: str) -> ConnectorSummary:
        """Find a connector by name. `x` stands for `custom-x`, unless the catalogue's `x` has been added."""
        entries, is_hidden = self.vault.entries(_PREFIX), False
        for id in self._ids_meant_by(name):
            if summary := self._summary(id, entries):
                if self._is_allowed(id):
                    self._refuse_if_withdrawn(name, id)
                    return summary
                is_hidden = True
        if is_hidden:
            message = f"{name} is not on this agent's allow-list, which the user sets with `orkas agent`."
            raise OrkasError("not_allowed", message)
        ids = [summary.id for summary in self.all()]
        known = f"There are: {', '.join(ids)}." if ids else "Add one with `orkas mcp add`."
        hint = did_you_mean(name, [*ids, *map(short_name, ids)], known)
        raise OrkasError("unknown_connector", f"There is no connector {name!r}. {hint}")

    def _refuse_if_withdrawn(self, name: str, id: str) -> None:
        project = not id.startswith(PROJECT_CONNECTOR_PREFIX) and trusted_project_at(
            self.folders, self.workspace
        )
        if project and ("connector", name.lower()) in project.withdrawn:
            error = withdrawn_error("connector", name, id)
            raise OrkasError(error.code, str(error))

    def _ids_meant_by(self, name: str) -> Iterator[str]:
        """A plugin's server goes by its own name too, if no other has that, nor the catalogue."""
        in_project = self._project_servers().items()
        yield from (id for id, server in in_project if name in (short_name(id), server.name))
        yield from (name, _with_custom_prefix(name))
        if name not in catalogue.catalogue_entries():
            yield PLUGIN_CONNECTOR_PREFIX + name
            servers = {id: self.plugin_servers.get(id) for id in self.plugin_servers.ids()}
            named = [id for id, server in servers.items() if server and server.name == name]
            yield from named if len(named) == 1 else ()

    def summary(self, id: str) -> ConnectorSummary | None:
        return self._summary(id, self.vault.entries(_PREFIX))

    def _summary(self, id: str, entries: Mapping[str, VaultEntry]) -> ConnectorSummary | None:
        if (plugin := self._server(id)) is None:
            return _summary(id, entries[id].about) if id in entries and "@" not in id else None
        enabled, entry = self.plugin_servers.is_enabled(id), entries.get(_vault_name(id, plugin))
        edits = _summary(id, entry.about) if entry else ConnectorSummary(id, "", True, "", (), {})
        revision, transport = self._revision_of(plugin) + edits.revision, plugin.config.transport
        summary = replace(
            edits, transport=transport, enabled=enabled, revision=revision, package=plugin.package
        )
        return replace(summary, projects=(plugin.project,)) if plugin.project else summary

    def get(self, id: str) -> Connector | None:
        plugin = self._server(id)
        found = self.vault.get(_PREFIX + _vault_name(id, plugin))
        own = Connector(id, found[0]["revision"], parse_as(StoredConnector, found[1])) if found else None
        if plugin is None:
            return own
        base = with_package_secrets(plugin, self._package_secrets.for_package(plugin.package, plugin.source))
        stored = StoredConnector(base, plugin.search_path, imported=base)
        if own and own.stored.imported:
            config = with_edits(base, own.stored.imported, own.stored.config)
            stored = replace(stored, config=config, earlier=own.stored.earlier)
        return Connector(id, self._revision_of(plugin) + (own.revision if own else ""), stored, plugin)

    def _revision_of(self, plugin: InstalledServer) -> str:
        return plugin.revision + self._package_secrets.revision_of(plugin.package, plugin.placeholders)

    def open(self, id: str) -> Connector:
        if (connector := self.get(id)) is None:
            raise OrkasError("unknown_connector", f"{id} has just been removed.")
        return connector

    def change(
        self, id: str, change: Callable[[StoredConnector | None], StoredConnector]
    ) -> Connector | None:
        """Change a connector under the vault's lock, so that no change is lost, and return the old one."""
        with self.vault.transaction() as transaction:
            old = self.get_unless_damaged(id)
            self.put(transaction, id, change(old.stored if old else None))
        return old

    def put(
        self, transaction: VaultTransaction, id: str, saved: StoredConnector, *, enabled: bool | None = None
    ) -> None:
        """Store a connector. If its config is the same, the revision stays, and so do the grants."""
        plugin, config = self._server(id), saved.config
        name = _vault_name(id, plugin)
        entry = transaction.entries.get(_PREFIX + name)
        old = self.get_unless_damaged(id) if entry or plugin else None
        revision, earlier = os.urandom(4).hex(), dict(old.stored.earlier if old else {})
        if old and old.stored.config == config:
            revision = entry.about["revision"] if entry else ""
        elif old:
            from orkas_host.connectors.display import describe_config  # Slow to import.

            earlier = dict(
                [*earlier.items(), (old.revision, describe_config(old.stored.config))][-KEPT_REVISIONS:]
            )
        if not old or old.stored.config.url != config.url or old.stored.config.oauth != config.oauth:
            transaction.delete(LOGIN_PREFIX + name)
        state = entry.about["state"] if entry and enabled is None else _state(enabled is not False)
        if plugin and saved.imported:
            config, original = without_shared_values(config, saved.imported)
            saved = replace(saved, config=config, imported=original)
        about = {"transport": config.transport, "revision": revision, "values": json.dumps([*config.values])}
        about |= (
            {"hosts": json.dumps(config.secret_hosts)} if config.secret_hosts and has_proxy(config) else {}
        )
        about |= {"projects": json.dumps(config.projects)} if config.projects else {}
        fields = asdict(replace(saved, earlier=earlier))
        transaction.put(_PREFIX + name, fields, secrets_of(config), state=state, **about)

    def set_enabled(self, name: str, *, enabled: bool) -> str:
        if (found := self.find(name)).package:
            self.plugin_servers.set_enabled(found.id, enabled=enabled)
            return found.id
        with self.vault.transaction() as transaction:
            id = self.find(name).id
            transaction.update_metadata(_PREFIX + id, state=_state(enabled))
        return id

    def delete(self, id: str) -> None:
        prefixes = (_PREFIX + id, LOGIN_PREFIX + id, ORIGINAL_PREFIX + id)
        if names := [name for name in self.vault.entries("") if name.partition("@")[0] in prefixes]:
            with self.vault.transaction() as transaction:
                transaction.delete(*names, *prefixes)

    def _is_allowed(self, id: str) -> bool:
        lists = (AllowLists(self.folders).for_agent(agent).connectors for agent in self._restricted_agents)
        return all(patterns is None or list_allows(patterns, listed_names(id)) for patterns in lists)

    def get_unless_damaged(self, id: str) -> Connector | None:
        """Return None for a damaged entry too, so that adding the connector again repairs it."""
        try:
            return self.get(id)
        except OrkasError as error:
            if error.code != DAMAGED_ENTRY:
                raise
        return None


def names_for(id: str) -> tuple[str, ...]:
    """Return the names that rules match it by. Allowing the catalogue's `git` must not allow `custom-git`."""
    if id.startswith(PROJECT_CONNECTOR_PREFIX):
        return (id,)
    short = id.removeprefix(CUSTOM_CONNECTOR_PREFIX)
    return (id,) if short in catalogue.catalogue_entries() else (id, short)


def listed_names(id: str) -> tuple[str, ...]:
    """Return its names for an allow-list. That gives no right, so a project's has its short name too."""
    return (id, short_name(id)) if id.startswith(PROJECT_CONNECTOR_PREFIX) else names_for(id)


def _vault_name(id: str, plugin: InstalledServer | None) -> str:
    return f"{id}@{plugin.recipient}" if plugin else id


def custom_id(name: str) -> str:
    if (id := _with_custom_prefix(name)) == CUSTOM_CONNECTOR_PREFIX:
        raise OrkasError("bad_name", f"{name!r} cannot name a connector. Use letters, digits and '-'.")
    return id


def _with_custom_prefix(name: str) -> str:
    return CUSTOM_CONNECTOR_PREFIX + name_from(name.lower().removeprefix(CUSTOM_CONNECTOR_PREFIX))


def _summary(id: str, about: Mapping[str, str]) -> ConnectorSummary:
    enabled, values = about["state"] == _state(True), tuple(json.loads(about["values"]))
    return ConnectorSummary(
        id,
        about["transport"],
        enabled,
        about["revision"],
        values,
        json.loads(about["hosts"]) if "hosts" in about else {},
        projects=tuple(json.loads(about.get("projects", "[]"))),
    )


def _state(enabled: bool) -> str:
    return "enabled" if enabled else "disabled"


def save(
    connectors: Connectors, id: str, config: ConnectorConfig, search_path: str
) -> tuple[Connector | None, Connector]:
    """Add or replace a connector that the user has agreed to, and return it before and after."""

    def replacing(old: StoredConnector | None) -> StoredConnector:
        if old is None:
            return StoredConnector(config, search_path)
        return replace(
            old, config=placeholders.with_stored_values(config, old.config), search_path=search_path
        )

    return connectors.change(id, replacing), connectors.open(id)
