"""Remembered answers. They are read for every call, so a change shows in the next one."""

import os
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from orkas_host.base.diagnostics import note
from orkas_host.base.folders import Folders
from orkas_host.base.locks import locked
from orkas_host.base.stored import expect, read_stored, write_stored
from orkas_host.engine.tools import Need
from orkas_host.safety.runs import open_runs

FORMAT = 1
FOLDER, NETWORK = "folder", "network"


@dataclass(frozen=True)
class Grant:
    kind: str
    subject: str
    """For a folder, its real path."""
    agent: str | None
    """None for every agent, and the user's own `skill run`."""
    origin: str = ""
    """A package's source, or the link by which a folder was named."""
    writable: bool = False
    run: str | None = None
    """The run that it ends with."""
    id: str = field(default_factory=lambda: os.urandom(4).hex(), compare=False)
    granted_at: float = field(default_factory=time.time, compare=False)

    def is_for(self, agent: str, run: str | None) -> bool:
        return (self.agent or agent).casefold() == agent.casefold() and self.run in (None, run)

    def covers(self, need: Need) -> bool:
        return (self.kind, self.subject, self.origin) == (need.kind, need.subject, need.origin)

    def __str__(self) -> str:
        right = ("write" if self.writable else "read") if self.kind == FOLDER else f"{self.kind} for"
        return f"{right} {self.subject}"


def package_subject(name: str) -> str:
    return f"package {name}"


class Grants:
    def __init__(self, folders: Folders) -> None:
        self._folders = folders

    def all(self) -> list[Grant]:
        grants = self._stored()
        still_open = {run.id for run in open_runs(self._folders)} if any(g.run for g in grants) else set()
        return [grant for grant in grants if grant.run is None or grant.run in still_open]

    def of(self, agent: str, run: str | None) -> list[Grant]:
        return [grant for grant in self._stored() if grant.is_for(agent, run)]

    def add(self, new: Grant) -> Grant:
        """It replaces one that differs only in its origin, or in being writable."""
        with locked(self._folders.locks / "grants"):
            grants = self.all()
            if new in grants:
                return grants[grants.index(new)]
            others = [old for old in grants if replace(old, origin=new.origin, writable=new.writable) != new]
            self._write([*others, new])
        note(self._folders, "permissions", f"grant {new.id} lets {new.agent or 'every agent'}: {new}")
        return new

    def revoke(self, is_meant: Callable[[Grant], bool]) -> list[Grant]:
        with locked(self._folders.locks / "grants"):
            grants = self.all()
            if revoked := list(filter(is_meant, grants)):
                self._write(grant for grant in grants if not is_meant(grant))
        for grant in revoked:
            note(self._folders, "permissions", f"grant {grant.id} is revoked")
        return revoked

    def _stored(self) -> list[Grant]:
        try:
            return read_stored(self._folders.grants, FORMAT, lambda fields: [*map(_parse, fields["grants"])])
        except FileNotFoundError:
            return []

    def _write(self, grants: Iterable[Grant]) -> None:
        write_stored(self._folders.grants, FORMAT, {"grants": [*map(asdict, grants)]})


def _parse(fields: dict[str, Any]) -> Grant:
    return Grant(
        kind=expect(str, fields["kind"]),
        subject=expect(str, fields["subject"]),
        agent=None if fields["agent"] is None else expect(str, fields["agent"]),
        origin=expect(str, fields["origin"]),
        writable=expect(bool, fields["writable"]),
        run=None if fields["run"] is None else expect(str, fields["run"]),
        id=expect(str, fields["id"]),
        granted_at=float(fields["granted_at"]),
    )
