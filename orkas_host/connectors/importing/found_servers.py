"""Read the servers in agents' config files, and tell which of them are the same."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from orkas_bridge.names import PROGRAM
from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.containers import with_engine_address
from orkas_host.connectors.importing.config_files import ServerEntry, entries_in
from orkas_host.connectors.importing.discovery import agent_of
from orkas_host.connectors.importing.entries import config_of, is_enabled
from orkas_host.connectors.importing.restrictions import AgentRestrictions, Restriction
from orkas_host.safety.permissions.rules import DENY

MAX_ENTRIES = 1000

_LATEST = re.compile(r"(?<=\w)[@:]latest$")


@dataclass(frozen=True)
class FoundServer:
    entry: ServerEntry
    agent: str
    """This is empty if the file is no known agent's."""
    config: ConnectorConfig
    restrictions: Sequence[Restriction]

    @property
    def project(self) -> str:
        """Return the one project that has this entry, or an empty text."""
        return "".join(self.config.projects)

    @property
    def is_switched_off(self) -> bool:
        denials = {Restriction(DENY, "*", workspace=each) for each in ("", self.project)}
        return not is_enabled(self.entry) or not denials.isdisjoint(self.restrictions)

    @property
    def source(self) -> str:
        return f"{self.entry.file} {self.entry.project} {self.entry.name}"


@dataclass(frozen=True)
class ImportProblem:
    path: Path
    name: str | None
    reason: str


def find_servers(
    files: Iterable[Path],
    problems: list[ImportProblem],
    is_wanted: Callable[[ServerEntry], bool],
    allow_http: bool,
) -> Iterator[FoundServer]:
    """Yield the wanted servers other than the bridge, and add what cannot be read to `problems`."""
    restrictions = AgentRestrictions(os.environ)
    for file in files:
        agent = agent_of(file, os.environ)
        for entry in _entries(file, problems):
            try:
                if is_wanted(entry) and not runs_the_bridge(config := _config(entry, allow_http)):
                    config = replace(config, projects=restrictions.projects_of(entry))
                    yield FoundServer(entry, agent, config, restrictions.of(entry, agent))
            except (OrkasError, OSError) as error:
                problems.append(ImportProblem(file, entry.name, describe_error(error)))


def with_overrides(servers: Sequence[FoundServer]) -> Iterator[FoundServer]:
    """Deny a server in each project in which its agent has another of that name instead."""
    for server in servers:
        namesakes = (
            each for each in servers if (each.agent, each.entry.name) == (server.agent, server.entry.name)
        )
        others = (each for each in namesakes if each.project and not server.project)
        projects = [each.project for each in others if identity(each.config) != identity(server.config)]
        denials = (Restriction(DENY, "*", workspace=project) for project in projects)
        yield replace(server, restrictions=[*server.restrictions, *denials])


def runs_the_bridge(config: ConnectorConfig) -> bool:
    return any(os.path.basename(word) == PROGRAM for word in config.command)


def identity(config: ConnectorConfig) -> str:
    """Return a text that is equal for two spellings of one server, whoever may use which of its tools."""
    is_npx = config.command[:1] == ("npx",)
    words = (
        word for at, word in enumerate(config.command) if not (is_npx and at == 1 and word in ("-y", "--yes"))
    )
    server = replace(without_stored_parts(config), command=tuple(_LATEST.sub("", word) for word in words))
    return json.dumps(asdict(with_limits_of(ConnectorConfig("stdio"), server)), sort_keys=True)


def without_stored_parts(config: ConnectorConfig) -> ConnectorConfig:
    return replace(config, values={}, secret_hosts={})


def with_limits_of(limited: ConnectorConfig, config: ConnectorConfig) -> ConnectorConfig:
    return replace(
        config, projects=limited.projects, only_tools=limited.only_tools, except_tools=limited.except_tools
    )


def _config(entry: ServerEntry, allow_http: bool) -> ConnectorConfig:
    config = config_of(entry, allow_http=allow_http)
    return with_engine_address(config, os.environ) if config.command else config


def _entries(file: Path, problems: list[ImportProblem]) -> list[ServerEntry]:
    try:
        if len(entries := entries_in(file)) > MAX_ENTRIES:
            raise OrkasError("bad_config", f"It has over {MAX_ENTRIES:,} servers.")
        return entries
    except (OrkasError, OSError) as error:
        problems.append(ImportProblem(file, None, describe_error(error)))
        return []
