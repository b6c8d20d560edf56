"""Bringing the stored copy of a workspace up to date, and finding what has changed since the last time."""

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
    """The scan before did not look into these."""


def take_snapshot(
    database: CheckpointDatabase,
    workspace: Workspace,
    limits: CheckpointLimits,
    file: str,
    *,
    is_recording: bool,
    starts_turn: bool,
) -> WorkspaceSnapshot:
    """Look at the whole workspace or, if there is a `file`, only at that."""
    known = database.files(workspace.root, with_parents(file))
    scan = Scan(workspace, known, keeps_scope=is_recording or not starts_turn)
    scan.add_file(file) if file else scan.add_all()
    stale = {path: entry for path, entry in scan.entries.items() if not _is_current(known.get(path), entry)}
    gone = known.keys() - scan.entries.keys()

    saved = sum(
        each.version.size
        for path, each in known.items()
        if each.version.digest and path not in stale and path not in gone
    )
    files = {path: each.version for path, each in stale.items() if each.version.has_content}
    # One that was left out gets another chance before each call, and need not get one after it too.
    offered = {
        path: each for path, each in files.items() if not (is_recording and stale[path] == known.get(path))
    }
    for path in limits.choose(workspace, offered, saved):
        with suppress(OSError):
            stale[path] = _save(database, workspace, path, stale[path])
    database.update_files(
        workspace.root, {p: each for p, each in stale.items() if each != known.get(p)}, gone
    )

    deleted = [(path, known[path].version, None) for path in gone if not _is_skipped(path, scan.entries)]
    not_saved = [path for path in files if not stale[path].version.digest]
    skipped = [path for path, each in known.items() if each.version.mode == SKIPPED]
    return WorkspaceSnapshot(
        [*_changed(known, stale), *deleted], sorted([*not_saved, *scan.beyond_limit]), skipped
    )


def _is_current(old: ScannedFile | None, new: ScannedFile) -> bool:
    if old is None or not new.version.has_content:
        return old == new
    return bool(old.version.digest and new.stamp) and (old.stamp, old.version[:3]) == (
        new.stamp,
        new.version[:3],
    )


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
    return any(each in entries and entries[each].version.mode == SKIPPED for each in with_parents(path))
