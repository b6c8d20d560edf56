"""What this machine knew at its last sync, from which it can tell who has changed an item."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from orkas_host.base.stored import read_stored, write_stored
from orkas_host.sync.manifest import ABSENT

FORMAT = 1


class SyncedVersion(NamedTuple):
    remote: str = ABSENT
    local: str = ABSENT
    """This can differ from `remote`, since a machine may store what has arrived in its own way."""
    stamp: str = ""
    """While an item has this stamp, it need not be read."""


@dataclass
class SyncState:
    machine: str = field(default_factory=lambda: os.urandom(8).hex())
    last_push: int = 0
    """This counts attempts, so that the manifest shows whether the last one has arrived."""
    pushes: dict[str, int] = field(default_factory=dict)
    """These are the pushes that this machine has seen."""
    synced: dict[str, SyncedVersion] = field(default_factory=dict)
    pushing: dict[str, str] = field(default_factory=dict)
    arriving: dict[str, str] = field(default_factory=dict)
    """These and `pushing` are stored beforehand, so that after a kill they are not taken for edits."""
    declined: dict[str, str] = field(default_factory=dict)
    """The user has said no to these versions."""

    @classmethod
    def read(cls, file: Path) -> "SyncState":
        with suppress(FileNotFoundError):
            return read_stored(file, FORMAT, _parse)
        return cls()

    def mark_pushed(self) -> None:
        self.synced |= {key: SyncedVersion(version, version) for key, version in self.pushing.items()}
        self.pushing = {}

    def write(self, file: Path) -> None:
        write_stored(file, FORMAT, vars(self))


def _parse(fields: dict[str, Any]) -> SyncState:
    fields["synced"] = {key: SyncedVersion(*each) for key, each in dict(fields["synced"]).items()}
    return SyncState(**fields)
