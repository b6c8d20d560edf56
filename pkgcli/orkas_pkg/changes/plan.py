"""Describe a change to a package before it is made."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from orkas_host.base.folders import Folders
from orkas_host.base.names import name_from
from orkas_host.packages.records import Declaration, PluginServer, Record, Release
from orkas_host.packages.registry import TREE, VERSIONS, Package
from orkas_pkg.backup import tracked_version
from orkas_pkg.changes.differences import Differences, differences
from orkas_pkg.commands.shims import Shims
from orkas_pkg.ecosystems.discovery import discover, layout_of
from orkas_pkg.sources.source import is_archive_name


@dataclass(frozen=True)
class PackageChange:
    name: str
    before: Package | None
    record: Record
    new_version: Path | None = None
    """This staged folder holds the tree, if that is not installed yet."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    force_aliases: bool = False
    retries_shims: bool = False
    """If true, commands that were left without a shim get another chance."""
    can_defer_build: bool = False
    """If true, the change is worth making even before its dependencies are agreed to."""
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
        """Return whether neither the current nor the previous version came from this source."""
        if self.before is None:
            return False
        releases = filter(None, (self.before.record.release, self.before.record.previous))
        return all(release.origin.source != self.record.release.origin.source for release in releases)

    @property
    def alters_commands(self) -> bool:
        """Return whether the commands change other than by a build or a new shim."""
        if self.before is None:
            return False
        old, new = self.before.record, self.record
        is_back = new.enabled and not old.enabled and bool(new.shims or self.before.connectors)
        return self.moves or old.added != new.added or is_back

    @property
    def brings_more_than_skills(self) -> bool:
        """Return whether it installs an archive, or adds a plugin's slash commands, subagents or servers."""
        release = self.record.release
        had = self.before.record.release.contents.plugins if self.before else ()
        plugins = (plugin for plugin in release.contents.plugins if plugin not in had)
        is_archive = self.before is None and is_archive_name(release.origin.source)
        return is_archive or any(plugin.files or plugin.servers for plugin in plugins)

    def stops_any_of(self, servers: Sequence[PluginServer]) -> bool:
        """Return whether one of these, without consent, would take the place of a server that works."""
        working = {server.name for server in self.before.connectors.values()} if self.before else set()
        return any(server.name in working for server in servers)

    def with_shims(self, folders: Folders) -> Record:
        wants_shims = self.before is None or self.retries_shims
        record = replace(self.record, gets_shims=self.record.gets_shims or wants_shims)
        known = self.before.runtime.commands if self.before and not wants_shims else {}
        programs = record.release.programs if record.gets_shims else ()
        unnamed = [program.name for program in programs if program.name not in known]
        shims = Shims(folders, self.name).assign(record, unnamed, self.aliases, force=self.force_aliases)
        return replace(record, shims=shims)

    def differences(self) -> Differences | None:
        if not (self.before and self.moves):
            return None
        return differences(self.before.record, self.before.tree, self.record, self.tree)

    def tolerates_failure(self, unmet: str) -> bool:
        """A skill's dependencies may fail on their own, unless that would take away what worked."""
        if self.before is None:
            return True
        old = self.before.record
        if old.release.environment is None:
            return old.needs_build or not self.moves
        is_new = all(declaration.file != unmet for declaration in old.release.environment.declarations)
        has_failed_before = any(omission.path == unmet for omission in old.release.environment.unmet)
        return (is_new and not self.moves) or has_failed_before


def with_release(name: str, before: Package | None, release: Release, staged: Path) -> PackageChange:
    """Plan the installation of `release`, which lies in `staged`."""
    release = replace(release, folder=f"{name_from(release.version[:12]) or 'new'}-{os.urandom(2).hex()}")
    if before is None:
        return PackageChange(name, None, Record(release, time.time()), staged, can_defer_build=True)
    old = before.record
    environment = old.release.environment
    if (
        release.origin.is_registry and release.origin.source == old.release.origin.source
    ):  # Until it is built.
        release = replace(
            release, contents=replace(old.release.contents, declarations=release.contents.declarations)
        )
    if environment and not environment.holds_own_code and release.origin.source == old.release.origin.source:
        release = replace(release, environment=environment)
    is_unbuilt = old.needs_build and environment is None
    previous = old.previous if is_unbuilt and old.previous and old.previous.was_usable else old.release
    record = with_added(
        replace(old, release=release, previous=previous if previous.version else None, is_rolled_back=False),
        old.added,
    )
    return PackageChange(name, before, record, staged, can_defer_build=is_unbuilt)


def in_place(before: Package, record: Record) -> PackageChange:
    """Plan a change within the installed version. A build copies the tree as it is now, so scan it again."""
    release = record.release
    if not release.origin.is_registry:
        files = tracked_version(before.tree.parent).own_files()
        layout = layout_of(before.tree, files, release.origin.subfolder, release.contents)
        record = replace(record, release=replace(release, contents=discover(layout, release.contents)))
    return PackageChange(before.name, before, with_added(record, record.added))


def with_added(record: Record, added: tuple[Declaration, ...]) -> Record:
    """Replace the added dependencies, and drop the environment if nothing is then declared."""
    record = replace(record, added=added)
    if record.declarations:
        return record
    return replace(record, release=replace(record.release, environment=None))
