"""Bring the stored copy of a workspace up to date, and find what has changed since the last scan."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from orkas_host.conversations.checkpoints.database import CheckpointDatabase
from orkas_host.conversations.checkpoints.limits import CheckpointLimits
from orkas_host.conversations.checkpoints.scan import Scan, ScannedFile, with_parents
from orkas_host.conversations.checkpoints.versions import SKIPPED, FileVersion, digest_of, is_same
from orkas_host.conversations.checkpoints.workspace import Workspace

Difference = tuple[str, FileVersion | None, FileVersion | None]


@dataclass(frozen=True)
class WorkspaceSnapshot:
    differences: list[Difference]
    not_saved: list[str]
    """These files and folders are beyond a limit, or cannot be read."""
    skipped: list[str]
    """The previous scan did not look into these folders."""


def take_snapshot(
    database: CheckpointDatabase,
    workspace: Workspace,
    limits: CheckpointLimits,
    file: str,
    *,
    is_recording: bool,
    starts_turn: bool,
) -> WorkspaceSnapshot:
    """Scan the whole workspace or, if `file` is not empty, only that file."""
    known = database.files(workspace.root, with_parents(file))
    scan = Scan(workspace, known, keeps_scope=is_recording or not starts_turn)
    scan.add_file(file) if file else scan.add_all()
    stale = {path: entry for path, entry in scan.entries.items() if not _is_current(known.get(path), entry)}
    gone = known.keys() - scan.entries.keys()

    unchanged = (entry.version for path, entry in known.items() if path not in stale and path not in gone)
    saved = sum(version.size for version in unchanged if version.digest)
    files = {path: entry.version for path, entry in stale.items() if entry.version.has_content}
    # A file that was left out gets another chance before each call, and need not get one after it too.
    left_out = {path for path in files if is_recording and stale[path] == known.get(path)}
    offered = {path: version for path, version in files.items() if path not in left_out}
    for path in limits.choose_files(workspace, offered, saved):
        with suppress(OSError):
            stale[path] = _save(database, workspace, path, stale[path])
    updated = {path: entry for path, entry in stale.items() if entry != known.get(path)}
    database.update_files(workspace.root, updated, gone)

    deleted = [(path, known[path].version, None) for path in gone if not _is_skipped(path, scan.entries)]
    not_saved = [path for path in files if not stale[path].version.digest]
    skipped = [path for path, entry in known.items() if entry.version.mode == SKIPPED]
    differences = [*_changed(known, stale), *deleted]
    return WorkspaceSnapshot(differences, sorted([*not_saved, *scan.beyond_limit]), skipped)


def _is_current(old: ScannedFile | None, new: ScannedFile) -> bool:
    if old is None or not new.version.has_content:
        return old == new
    is_untouched = old.stamp == new.stamp and old.version[:3] == new.version[:3]
    return bool(old.version.digest and new.stamp) and is_untouched


def _save(database: CheckpointDatabase, workspace: Workspace, path: str, entry: ScannedFile) -> ScannedFile:
    content = workspace.read(path, entry.version.mode, entry.version.size)
    database.add_content(digest := digest_of(content), content)
    return ScannedFile(FileVersion(*entry.version[:3], digest), entry.stamp)


def _changed(known: Mapping[str, ScannedFile], stale: Mapping[str, ScannedFile]) -> Iterator[Difference]:
    for path, entry in stale.items():
        before = known[path].version if path in known else None
        if not is_same(before, entry.version):
            yield path, before, entry.version


def _is_skipped(path: str, entries: Mapping[str, ScannedFile]) -> bool:
    return any(part in entries and entries[part].version.mode == SKIPPED for part in with_parents(path))
