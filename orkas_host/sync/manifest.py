"""The list of items that the remote holds, encrypted."""

import json
from dataclasses import dataclass, field
from typing import NamedTuple

from orkas_host.base.errors import OrkasError

FORMAT = 1
ABSENT = ""
"""This is the version of an item that does not exist. Any other version is a digest."""


class ManifestEntry(NamedTuple):
    version: str = ABSENT
    deleted: str = ABSENT
    """The item had this version when it was deleted."""
    conflicts: tuple[str, ...] = ()
    """Other machines made these versions at the same time."""

    def changed_to(self, version: str) -> "ManifestEntry":
        others = tuple(each for each in self.conflicts if each != version)
        return ManifestEntry(version, ABSENT if version else self.version, others)


@dataclass(frozen=True)
class SyncManifest:
    items: dict[str, ManifestEntry] = field(default_factory=dict)
    pushes: dict[str, int] = field(default_factory=dict)
    """This has the number of each machine's last push. A manifest that lacks one is older, or a fork."""

    @property
    def versions(self) -> set[str]:
        held = ((each.version, each.deleted, *each.conflicts) for each in self.items.values())
        return {version for versions in held for version in versions} - {ABSENT}

    def includes(self, pushes: dict[str, int]) -> bool:
        return all(self.pushes.get(machine, 0) >= number for machine, number in pushes.items())

    def encode(self) -> bytes:
        return json.dumps({"format": FORMAT, **vars(self)}).encode()

    @classmethod
    def decode(cls, data: bytes) -> "SyncManifest":
        if (fields := json.loads(data))["format"] > FORMAT:
            raise OrkasError(
                "newer_format", "Another machine syncs with a newer orkas-host. Upgrade this one."
            )
        entries = fields["items"].items()
        items = {key: ManifestEntry(now, deleted, (*others,)) for key, (now, deleted, others) in entries}
        return cls(items, fields["pushes"])
