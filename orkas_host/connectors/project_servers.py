"""Turns a project's connectors, and the servers of its plugins, into servers like those of any plugin."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from orkas_host.base.folders import Folders
from orkas_host.base.names import project_connector_id
from orkas_host.base.project_root import MANIFEST
from orkas_host.base.typed_json import parse_as
from orkas_host.connectors import catalogue
from orkas_host.connectors.config import ConnectorConfig, OAuthConfig, transport_of
from orkas_host.connectors.containers import with_container_variables
from orkas_host.connectors.placeholders import (
    add_braces,
    escape_placeholders,
    placeholder_names,
)
from orkas_host.connectors.plugin_servers import InstalledServer, installed_server
from orkas_host.connectors.stand_ins import with_proposed_hosts
from orkas_host.connectors.working_directory import run_outside_workspace, with_working_directory
from orkas_host.projects.manifest import ConnectorEntry
from orkas_host.projects.project import Project
from orkas_host.safety.network.hosts import EVERY_PUBLIC_HOST
from orkas_host.safety.network.secrets import SecretHosts


def servers_of(folders: Folders, project: Project) -> Iterator[tuple[str, InstalledServer]]:
    """Yield the servers that the user has agreed to, with their ids."""
    root = str(project.root)
    for name, package in project.packages.items():
        for id, declared in package.connectors.items():
            server = installed_server(package, declared)
            hosts = (*server.config.hosts, *project.manifest.packages[name].hosts)
            search_path = server.search_path + project.trust.search_path
            yield (
                id,
                replace(
                    server, config=replace(server.config, hosts=hosts), search_path=search_path, project=root
                ),
            )
    for part in (part for part in project.parts if (part.kind, part.state) == ("connector", "ready")):
        id, config = (
            project_connector_id(project.id, part.name),
            config_from(project.connector_entry(part.name)),
        )
        data, search_path = str(folders.plugin_data / id), project.trust.search_path
        yield (
            id,
            InstalledServer(
                id, part.name, MANIFEST, config, root, data, search_path, root, part.content, part.loads
            ),
        )


def config_from(entry: ConnectorEntry) -> ConnectorConfig:
    """Return the config as it is on any machine. Raises `ValueError` for bad OAuth options."""
    if len(entry.command) == 1 and entry.command[0] in catalogue.catalogue_entries() and not entry.catalogue:
        entry = replace(entry, catalogue=entry.command[0], command=())  # The program `time` is no server.
    known = catalogue.catalogue_entry(entry.catalogue) if entry.catalogue else None
    config = ConnectorConfig(
        entry.transport or (transport_of(entry.url) if entry.url else "stdio"),
        (*(known.command if known else ()), *entry.command),
        entry.env,
        entry.cwd,
        hosts=(*(known.hosts if known else ()), *entry.hosts),
        url=entry.url,
        headers=entry.headers,
        oauth=parse_as(OAuthConfig, entry.oauth),
        only_tools=entry.only_tools,
        except_tools=entry.except_tools,
        shared=not known.has_state if known and entry.shared is None else entry.shared,
        allow_http=entry.allow_http,
    ).with_each_text(add_braces)
    if config.transport != "stdio":
        return config
    unnamed = {name: f"${{{name}}}" for name in entry.secrets if name not in placeholder_names(config)}
    config = with_container_variables(replace(config, env=unnamed | config.env))
    config = with_proposed_hosts(config, config.env.keys() - entry.plain)
    hosts = {name: hosts_for_secret(each, entry.hosts) or () for name, each in config.secret_hosts.items()}
    return replace(config, secret_hosts=hosts)


def hosts_for_secret(proposed: SecretHosts, asked: tuple[str, ...]) -> SecretHosts:
    """A secret that is not well known goes to the hosts that its part names."""
    return tuple(host for host in asked if host != EVERY_PUBLIC_HOST) if proposed == () else proposed


def in_project(config: ConnectorConfig, root: str) -> ConnectorConfig:
    """Make a server's relative paths start from the project's top, wherever in it the agent works."""
    if config.transport != "stdio":
        return config
    known = (entry.command for entry in catalogue.catalogue_entries().values() if entry.command[0] == "npx")
    if not config.folder and any(config.command[: len(command)] == command for command in known):
        config = run_outside_workspace(config)  # An `.npmrc` could lead it to another registry.
    config = with_working_directory(config, Path(root))
    config = config.with_each_text(lambda text: text.replace("${workspaceFolder}", escape_placeholders(root)))
    return replace(config, folder=os.path.normpath(config.folder or escape_placeholders(root)))
