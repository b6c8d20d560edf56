"""Ask for the secrets that a project's parts need and do not have."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from orkas_host.base.folders import Folders
from orkas_host.base.secret_input import ask
from orkas_host.base.terminal import can_ask
from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.placeholders import required_placeholders
from orkas_host.connectors.project_servers import servers_of
from orkas_host.connectors.store import Connectors
from orkas_host.operations.secrets import Secrets, describe_stored
from orkas_host.projects.project import Project
from orkas_host.safety.network.secrets import SecretHosts
from orkas_host.safety.permissions.callers import caller
from orkas_host.safety.permissions.runs import USER
from orkas_host.safety.process.inherited_variables import is_reserved
from orkas_host.safety.vault.store import Vault
from orkas_skills.skill import PROJECT


@dataclass(frozen=True)
class WantedSecret:
    name: str
    part: str
    owner: str
    is_setting: bool = False
    """A plugin's setting that is no secret is given as it is."""

    def hosts(self, proposed: SecretHosts) -> SecretHosts:
        return None if self.is_setting else proposed


class ProjectSecrets:
    def __init__(self, folders: Folders, project: Project) -> None:
        self._folders = folders
        self._project = project
        self._secrets = Secrets(Connectors(folders, Vault.for_command(folders), workspace=project.root))

    def missing(self) -> list[WantedSecret]:
        return [secret for secret in self._wanted() if not self._secrets.has(secret.owner, secret.name)]

    def provide(self, known: Mapping[str, Mapping[str, str]]) -> Iterator[str]:
        """Store the values that are `known`, by part, ask for the others, and say what was stored."""
        for secret in self.missing() if caller(self._folders) == USER else ():
            value = known.get(secret.part, {}).get(secret.name)
            if not value and can_ask() and not self.is_in_environment(secret):
                value = ask(f"{secret.name} for {secret.part} (Enter to skip)", hidden=True)
            if value:
                _, stored = self._secrets.set(secret.owner, secret.name, partial(str, value), secret.hosts)
                yield describe_stored(secret.part, stored)

    def is_in_environment(self, secret: WantedSecret) -> bool:
        """A connector's placeholder is filled from the agent's variables too."""
        return "@" not in secret.owner and bool(os.environ.get(secret.name))

    def _wanted(self) -> Iterator[WantedSecret]:
        project, manifest = self._project, self._project.manifest
        for name in manifest.skills.secrets if project.ready("skill") else ():
            yield WantedSecret(name, PROJECT, project.owner_of(PROJECT))
        servers = dict(servers_of(self._folders, project))
        for part, package in project.packages.items():
            configs = (server.config for server in servers.values() if server.package == package.owner)
            entry, settings = manifest.packages[part], package.record.release.contents.settings
            for name in dict.fromkeys(
                (*entry.secrets, *(name for config in configs for name in _needed(config)))
            ):
                yield WantedSecret(
                    name, part, package.owner, name in settings and not settings[name].is_sensitive
                )
        for id, server in ((id, server) for id, server in servers.items() if server.is_from_manifest):
            for name in _needed(server.config):
                yield WantedSecret(name, server.name, id)


def _needed(config: ConnectorConfig) -> list[str]:
    return [name for name in required_placeholders(config) if not is_reserved(name) and name != "PWD"]
