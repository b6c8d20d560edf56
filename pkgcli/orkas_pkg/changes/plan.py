"""A change to a package, worked out and not yet made."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from orkas_host.base.folders import Folders
from orkas_host.packages.records import Declaration, Record, Release
from orkas_host.packages.registry import TREE, VERSIONS, Package
from orkas_pkg.backup import of_version
from orkas_pkg.changes.differences import Differences, differences
from orkas_pkg.commands.shims import Shims
from orkas_pkg.ecosystems.discovery import layout_of, surveyed


@dataclass(frozen=True)
class PackageChange:
    name: str
    before: Package | None
    record: Record
    new_version: Path | None = None
    """A staged folder that holds the tree, if that is not hosted yet."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    force_aliases: bool = False
    retries_shims: bool = False
    """Whether commands that were left without a shim get another chance."""
    can_wait: bool = False
    """Whether it is worth making before its dependencies are agreed to."""
    rebuild: bool = False
    rewrite: bool = False
    """Write a new state even if the record is the same."""

    @property
    def tree(self) -> Path:
        if self.new_version:
            return self.new_version / TREE
        assert self.before
        return self.before.folder / VERSIONS / self.record.release.folder / TREE

    @property
    def moves(self) -> bool:
        old, new = self.before and self.before.record.release, self.record.release
        return bool(old and (old.folder, old.origin) != (new.folder, new.origin))

    @property
    def has_new_source(self) -> bool:
        """Going back to the version before is not coming from somewhere new."""
        if self.before is None:
            return False
        known = (
            each.origin.source for each in (self.before.record.release, self.before.record.previous) if each
        )
        return self.record.release.origin.source not in known

    @property
    def alters_commands(self) -> bool:
        """Other than by a build or a new shim."""
        if self.before is None:
            return False
        old, new = self.before.record, self.record
        return self.moves or old.added != new.added or bool(new.shims and new.enabled and not old.enabled)

    def with_shims(self, folders: Folders) -> Record:
        is_wished = self.before is None or self.retries_shims
        record = replace(self.record, gets_shims=self.record.gets_shims or is_wished)
        known = self.before.runtime.commands if self.before and not is_wished else {}
        wanting = [
            each.name for each in record.release.programs if record.gets_shims and each.name not in known
        ]
        shims = Shims(folders, self.name).assign(record, wanting, self.aliases, force=self.force_aliases)
        return replace(record, shims=shims)

    def differences(self) -> Differences | None:
        if not (self.before and self.moves):
            return None
        return differences(self.before.record, self.before.tree, self.record, self.tree)

    def tolerates(self, unmet: str) -> bool:
        """A skill's dependencies may fail on their own, unless that would take away what worked."""
        if self.before is None:
            return True
        old = self.before.record
        if old.release.environment is None:
            return old.needs_build or not self.moves
        is_new = all(each.file != unmet for each in old.release.environment.declarations)
        return (is_new and not self.moves) or any(
            each.path == unmet for each in old.release.environment.unmet
        )


def with_release(name: str, before: Package | None, release: Release, staged: Path) -> PackageChange:
    """The change that installs `release`, which lies in `staged`."""
    release = replace(release, folder=f"{release.version[:12]}-{os.urandom(2).hex()}")
    if before is None:
        return PackageChange(name, None, Record(release, time.time()), staged, can_wait=True)
    old = before.record
    environment = old.release.environment
    if environment and not environment.holds_own_code and release.origin.source == old.release.origin.source:
        release = replace(release, environment=environment)
    is_unbuilt = old.needs_build and environment is None
    previous = old.previous if is_unbuilt and old.previous and old.previous.was_usable else old.release
    record = with_added(replace(old, release=release, previous=previous), old.added)
    return PackageChange(name, before, record, staged, can_wait=is_unbuilt)


def in_place(before: Package, record: Record) -> PackageChange:
    """A change within the hosted version. A build copies the tree as it is now, so it is surveyed again."""
    release = record.release
    layout = layout_of(
        before.tree, of_version(before.tree.parent).own_files(), release.origin.subfolder, release.contents
    )
    record = replace(record, release=replace(release, contents=surveyed(layout, release.contents)))
    return PackageChange(before.name, before, with_added(record, record.added))


def with_added(record: Record, added: tuple[Declaration, ...]) -> Record:
    """If nothing is then declared, the environment goes."""
    record = replace(record, added=added)
    return (
        record if record.declarations else replace(record, release=replace(record.release, environment=None))
    )
