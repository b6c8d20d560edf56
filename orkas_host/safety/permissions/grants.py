"""Store grants, the user's remembered answers. Every call reads them, so a change applies at once."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from itertools import permutations, product
from typing import Any

from orkas_host.base.diagnostics import write_diagnostic
from orkas_host.base.folders import Folders
from orkas_host.base.mirrored_file import MirroredFile
from orkas_host.base.names import PROJECT_CONNECTOR_PREFIX
from orkas_host.base.paths import is_within
from orkas_host.base.stored import expect
from orkas_host.engine.tools import PLUGIN, Permission
from orkas_host.safety.network.hosts import (
    DEFAULT_PORTS,
    EVERY_PUBLIC_HOST,
    covers,
    describe_pattern,
    parse_destination,
)
from orkas_host.safety.permissions.runs import Run, open_runs

FORMAT = 1
CONNECTOR, FOLDER, NETWORK, SHELL = "connector", "folder", "network", "shell"
KEY_FILE, DEPENDENCIES = "key file", "dependencies"
HOST, SECRET = "host", "secret"
"""A `NETWORK` grant's subject is an owner, and gives it every public host. A `HOST` grant's adds a host, and
a `SECRET` grant's a secret's name and a host."""
SERVER_PREFIX, BUILD_OF = "server ", "build of "
"""A server's or a build's hosts do not depend on its caller, so an answer about them holds for all."""
ANY_COMMAND = "any command"
"""This is the subject of the grant that lets an external agent use a shell."""


@dataclass(frozen=True)
class Grant:
    kind: str
    subject: str
    """A folder's subject is its real path."""
    agent: str | None
    """None stands for every agent, and for the user's own `skill run`."""
    origin: str = ""
    """This is a package's source, a connector's revision, or the link by which a folder was named."""
    writable: bool = False
    run: str | None = None
    """The grant ends with this run."""
    terms: dict[str, str] = field(default_factory=dict)
    """These are the definitions of a connector's tools, each as it was when the grant first met it."""
    id: str = field(default_factory=lambda: os.urandom(4).hex(), compare=False)
    granted_at: float = field(default_factory=time.time, compare=False)

    def is_for(self, agent: str, run: str | None) -> bool:
        return (self.agent or agent).casefold() == agent.casefold() and self.run in (None, run)

    def covers(self, permission: Permission) -> bool:
        is_same = self.has_subject_of(permission) and self.origin == permission.origin
        return is_same and not self.outdated_terms(permission)

    def has_subject_of(self, permission: Permission) -> bool:
        if permission.kind == HOST and self.kind in (HOST, NETWORK):
            owner, _, host = permission.subject.rpartition(" ")
            return owner == self.owner and covers(self.host, parse_destination(host, DEFAULT_PORTS["https"]))
        return self.kind == permission.kind and self.subject in (permission.subject, permission.wider)

    @property
    def owner(self) -> str | None:
        """Return whose code a grant for the network or for a secret is about."""
        words = {NETWORK: 0, HOST: 1, SECRET: 2}.get(self.kind)
        return None if words is None else self.subject.rsplit(" ", words)[0]

    @property
    def host(self) -> str:
        return EVERY_PUBLIC_HOST if self.kind == NETWORK else self.subject.rpartition(" ")[2]

    def outdated_terms(self, permission: Permission) -> list[str]:
        return [label for label, text in permission.terms.items() if self.terms.get(label, text) != text]

    def __str__(self) -> str:
        if self.kind == CONNECTOR:
            connector, tool = split_subject(self.subject)
            tools = f"the tool {tool}" if tool else "all but the destructive tools"
            return f"permission to use {tools} of {connector}"
        if self.kind == KEY_FILE:
            return f"permission to use the key file {self.subject}, with its secrets masked"
        if self.subject == ANY_COMMAND:
            return "permission to use a confined shell"
        if self.kind == PLUGIN:
            return f"permission to use the tool {self.subject}"
        if self.kind == SHELL:
            return "permission to use that one shell command"
        if self.kind == SECRET:
            return f"permission for {self.owner} to send {self.subject.rsplit(' ', 2)[1]} to {self.host}"
        if self.owner:
            return f"network for {self.owner}, to {describe_pattern(self.host)}"
        return f"{'write' if self.writable else 'read'} {self.subject}"


def package_subject(name: str) -> str:
    return f"package {name}"


def connector_subject(connector: str, tool: str = "") -> str:
    return f"{connector} {tool}" if tool else connector


def split_subject(subject: str) -> tuple[str, str]:
    connector, _, tool = subject.partition(" ")
    return connector, tool


def granted_connector(grant: Grant) -> str | None:
    if grant.owner and grant.owner.startswith(SERVER_PREFIX):
        return grant.owner.removeprefix(SERVER_PREFIX)
    return split_subject(grant.subject)[0] if grant.kind == CONNECTOR else None


class Grants:
    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self.file = _grants_file(folders)

    def all(self) -> list[Grant]:
        grants = self._stored()
        still_open = {run.id for run in open_runs(self._folders)} if any(g.run for g in grants) else set()
        return [grant for grant in grants if grant.run is None or grant.run in still_open]

    def for_agent(self, agent: str, run: str | None) -> list[Grant]:
        return [grant for grant in self._stored() if grant.is_for(agent, run)]

    def folders_of(self, run: Run) -> list[Grant]:
        """Return a run's folder grants. A worker has a folder only as far as its parent has it too."""
        own, *parents = (
            [grant for grant in self.for_agent(agent, run.id) if grant.kind == FOLDER] for agent in run.agents
        )
        if not parents:
            return own
        return [
            replace(inner, writable=inner.writable and outer.writable)
            for pair in product(own, *parents)
            for inner, outer in permutations(pair)
            if is_within(inner.subject, outer.subject)
        ]

    def add(self, new: Grant) -> Grant:
        return self.add_all([new])[0]

    def add_all(self, wanted: Iterable[Grant]) -> list[Grant]:
        """Add grants. Each replaces one that differs only in its origin, its terms, or in being writable."""
        with self.file.locked():
            stored = {_identity(grant): grant for grant in self.all()}
            asked = {_identity(grant): grant for grant in wanted}
            new = {key: grant for key, grant in asked.items() if stored.get(key) != grant}
            if new:
                self._write([*(grant for key, grant in stored.items() if key not in new), *new.values()])
        for grant in new.values():
            message = f"grant {grant.id} lets {grant.agent or 'every agent'}: {grant}"
            write_diagnostic(self._folders, "permissions", message)
        return [new.get(key) or stored[key] for key in asked]

    def pin(self, agent: str, run: str, permission: Permission, terms: Mapping[str, str]) -> None:
        """Add the terms that they lack to the grants that cover `permission`, so that a change voids them."""

        def pinned(grant: Grant) -> Grant:
            new = permission.terms if grant.subject == permission.subject else terms
            if new.keys() - grant.terms.keys() and grant.is_for(agent, run) and grant.covers(permission):
                return replace(grant, terms={**new, **grant.terms})
            return grant

        if any(pinned(grant) is not grant for grant in self._stored()):
            with self.file.locked():
                self._write(map(pinned, self.all()))

    def revoke(self, matches: Callable[[Grant], bool]) -> list[Grant]:
        with self.file.locked():
            grants = self.all()
            if revoked := list(filter(matches, grants)):
                self._write(grant for grant in grants if not matches(grant))
        for grant in revoked:
            write_diagnostic(self._folders, "permissions", f"grant {grant.id} is revoked")
        return revoked

    def _stored(self) -> Sequence[Grant]:
        return self.file.read() or ()

    def _write(self, grants: Iterable[Grant]) -> None:
        self.file.write({"grants": [*map(asdict, grants)]})


def _identity(grant: Grant) -> tuple[str | None, ...]:
    """A project's worktrees may have several versions of one connector, each with its own grants."""
    origin = grant.origin if (granted_connector(grant) or "").startswith(PROJECT_CONNECTOR_PREFIX) else ""
    return grant.kind, grant.subject, grant.agent and grant.agent.casefold(), grant.run, origin


def _parse(fields: dict[str, Any]) -> Grant:
    return Grant(
        kind=expect(str, fields["kind"]),
        subject=expect(str, fields["subject"]),
        agent=None if fields["agent"] is None else expect(str, fields["agent"]),
        origin=expect(str, fields["origin"]),
        writable=expect(bool, fields["writable"]),
        run=None if fields["run"] is None else expect(str, fields["run"]),
        terms=expect(dict, fields.get("terms", {})),
        id=expect(str, fields["id"]),
        granted_at=float(fields["granted_at"]),
    )


@lru_cache(maxsize=16)
def _grants_file(folders: Folders) -> MirroredFile[tuple[Grant, ...]]:
    def parse(fields: dict[str, Any]) -> tuple[Grant, ...]:
        return tuple(map(_parse, fields["grants"]))

    advice = f"Repair it. To start without grants, move away the files {folders.data}/grants*.json."
    return MirroredFile(folders, folders.grants, FORMAT, parse, follows_edits=True, advice=advice)
