"""A draft is a project's files as a command would leave them. Nothing is written until the user agrees."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from orkas_host.base.atomic import write_atomically
from orkas_host.base.errors import OrkasError
from orkas_host.base.project_root import LOCK, MANIFEST
from orkas_host.projects.files import read_file
from orkas_host.projects.loading import read_lock
from orkas_host.projects.lock import FORMAT, ProjectLock
from orkas_host.projects.manifest import ProjectManifest, parse_manifest

SECTIONS = {"package": "packages", "connector": "connectors"}


@dataclass(frozen=True)
class ProjectDraft:
    root: Path
    on_disk: tuple[bytes | None, bytes | None]
    data: bytes | None
    """This is the manifest. A project that has only skill folders has none, and gets no files."""
    lock: ProjectLock
    nested: tuple[str, ...] = ()
    taken_from: tuple[str, ...] = ()
    """These are other tools' files, whose entries have been added."""
    optional: frozenset[str] = frozenset()
    """These packages were taken over, and are left out if there is nothing in them to install."""
    values: Mapping[str, Mapping[str, str]] = field(default_factory=dict, repr=False)
    """These secrets were taken out of connectors' configs, for the vault."""
    notes: tuple[str, ...] = ()
    updating: frozenset[str] = frozenset()
    """The user has asked for these packages to be pinned anew."""
    has_skill_pins: bool = True
    """This is false if its own skills are still to be pinned, even those that the user has agreed to."""

    @classmethod
    def read(cls, root: Path) -> "ProjectDraft":
        data, locked, lock = read_file(root, MANIFEST), read_file(root, LOCK), read_lock(root)
        return cls(root, (data, locked), data, lock, has_skill_pins=bool(locked) and lock.format == FORMAT)

    @property
    def manifest(self) -> ProjectManifest:
        return parse_manifest(self.root, self.data or b"")

    def with_entry(self, kind: str, name: str, fields: Mapping[str, Any]) -> "ProjectDraft":
        from orkas_pkg.projects import toml_entries  # Slow to import.

        return self._edited(lambda text: toml_entries.with_fields(text, SECTIONS[kind], name, fields))

    def without_entry(self, kind: str, name: str) -> "ProjectDraft":
        from orkas_pkg.projects import toml_entries  # Slow to import.

        return self._edited(lambda text: toml_entries.without_entry(text, SECTIONS[kind], name))

    def with_note(self, note: str) -> "ProjectDraft":
        return replace(self, notes=(*self.notes, note))

    def write(self, lock: ProjectLock) -> list[str]:
        """Write the files that differ, and return their names."""
        if (read_file(self.root, MANIFEST), read_file(self.root, LOCK)) != self.on_disk:
            raise OrkasError("conflict", f"{MANIFEST} or {LOCK} has just changed. Run the command again.")
        changed = {MANIFEST: self.data} if self.data is not None and self.data != self.on_disk[0] else {}
        if self.data is not None and (self.on_disk[1] is None or lock != read_lock(self.root)):
            changed[LOCK] = lock.text.encode()
        for name, data in changed.items():
            mode = (self.root / name).stat().st_mode if (self.root / name).exists() else 0o644
            write_atomically(self.root / name, data)
            (self.root / name).chmod(mode)
        return [*changed]

    def _edited(self, edit: Callable[[str], str]) -> "ProjectDraft":
        text = (self.data or b"").decode(json.detect_encoding(self.data or b""))
        ending = "\r\n" if "\r\n" in text else "\n"
        return replace(self, data=edit(re.sub("\r\n?", "\n", text)).replace("\n", ending).encode())
