"""Tell a turn's changes from the user's, by scanning the workspace around each call that can write."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

from orkas_host.base.folders import Folders
from orkas_host.base.locks import is_locked, locked
from orkas_host.conversations.checkpoints.database import CheckpointDatabase, Recording, open_database
from orkas_host.conversations.checkpoints.limits import CheckpointLimits
from orkas_host.conversations.checkpoints.scan import CACHES, with_parents
from orkas_host.conversations.checkpoints.snapshot import WorkspaceSnapshot, take_snapshot
from orkas_host.conversations.checkpoints.versions import SKIPPED, FileChange, FileVersion
from orkas_host.conversations.checkpoints.workspace import Workspace
from orkas_host.safety.process.changed_paths import ChangedPaths

MTIME_SLACK = 2
"""Some file systems round a file's time down by up to this many seconds."""


class ChangeRecorder:
    """A recorder adds the changes between its `start` and its `finish` to a checkpoint."""

    def __init__(
        self, folders: Folders, workspace: Callable[[], Workspace], checkpoint: str, file: str
    ) -> None:
        self._folders = folders
        self._workspace = workspace
        self._recording = Recording(os.urandom(8).hex(), checkpoint, file, time.time_ns())
        self._lock = ExitStack()
        self.change_log = _lock_file(folders, self._recording)

    def start(self, conversation: str) -> tuple[bool, list[str]]:
        """Return whether the checkpoint is new, and the paths that it could not save."""
        folders, recording, workspace = self._folders, self._recording, self._workspace()
        with ExitStack() as lock:
            lock.callback(_lock_file(folders, recording).unlink, missing_ok=True)
            lock.enter_context(locked(_lock_file(folders, recording)))
            with open_database(folders) as database:
                is_new = not database.has_checkpoint(recording.checkpoint)
                database.touch_checkpoint(recording.checkpoint, conversation, workspace.root)
                if is_new:
                    limits_for(folders, database, recording.checkpoint).delete_expired()
                snapshot = record_changes(
                    folders, database, workspace, recording.checkpoint, recording.file, starts_turn=is_new
                )
                database.add_recording(recording)
            self._lock = lock.pop_all()
        return is_new, snapshot.not_saved

    def finish(self) -> None:
        """Record the changes. If this fails, the next scan finds the recording abandoned, as after a kill."""
        recording = self._recording
        with self._lock, open_database(self._folders) as database:
            record_changes(self._folders, database, self._workspace(), recording.checkpoint, recording.file)
            database.delete_recording(recording.id)


def limits_for(folders: Folders, database: CheckpointDatabase, *in_use: str) -> CheckpointLimits:
    live = (each.checkpoint for each in database.recordings() if is_locked(_lock_file(folders, each)))
    return CheckpointLimits(folders, database, {*in_use, *live})


def record_changes(
    folders: Folders,
    database: CheckpointDatabase,
    workspace: Workspace,
    checkpoint: str,
    file: str = "",
    *,
    starts_turn: bool = False,
) -> WorkspaceSnapshot:
    """Scan, and give the differences to the open recordings, whichever conversations those belong to."""
    recordings = database.recordings(workspace.root)
    abandoned = [each for each in recordings if not is_locked(_lock_file(folders, each))]
    limits = limits_for(folders, database, checkpoint, *(each.checkpoint for each in abandoned))
    only_file = "" if abandoned else file
    snapshot = take_snapshot(
        database, workspace, limits, only_file, is_recording=bool(recordings), starts_turn=starts_turn
    )
    logs = {each: ChangedPaths(_lock_file(folders, each)) for each in recordings if snapshot.differences}
    moved_in = _maybe_moved_in(database, workspace, snapshot, logs)
    for path, before, after in snapshot.differences if recordings else ():
        real = f"{workspace.root}/{path}"
        is_head = real.endswith("/.git")  # A commit is reported whoever has made it.
        covering = (each for each in recordings if not each.file or path in with_parents(each.file))
        candidates = [each for each in covering if is_head or logs[each].may_include(real)]
        authors = {
            each.checkpoint
            for each in candidates
            if each not in abandoned and (each.file or _is_sole_author(each, logs[each], real, before, after))
        }
        earlier = FileVersion(SKIPPED) if path in moved_in else before
        change = FileChange(path, earlier, after, is_certain=len(authors) == 1)
        for author in authors or {each.checkpoint for each in candidates}:
            database.add_change(author, change)
    for recording in abandoned:
        database.delete_recording(recording.id)
        _lock_file(folders, recording).unlink(missing_ok=True)
    return snapshot


def _maybe_moved_in(
    database: CheckpointDatabase,
    workspace: Workspace,
    snapshot: WorkspaceSnapshot,
    logs: Mapping[Recording, ChangedPaths],
) -> set[str]:
    """Return the new files that may be from a skipped or granted folder, where undo cannot put them."""
    skipped = [workspace.real(path) for path in snapshot.skipped if os.path.basename(path) not in CACHES]
    movers = [
        recording
        for recording, log in logs.items()
        if log.may_lie_outside(workspace.root) or any(map(log.may_include, skipped))
    ]
    if not movers:
        return set()
    used_at = database.checkpoints_by_age()
    started = max(used_at[each.checkpoint] for each in movers) - MTIME_SLACK
    saved = {before.digest for _, before, _ in snapshot.differences if before}
    return {
        path
        for path, before, after in snapshot.differences
        if before is None and after and after.digest and after.digest not in saved
        if after.has_content and after.mtime < started * 10**9
    }


def _is_sole_author(
    recording: Recording, log: ChangedPaths, real: str, before: FileVersion | None, after: FileVersion | None
) -> bool:
    """Return whether the child alone has made the change to a path that its log includes."""
    if not (after and after.has_content):
        return log.is_recorded
    since = max(recording.started, before.mtime if before else 0)
    return log.is_recorded and not log.has_other_writer(real, since, after.mtime)


def _lock_file(folders: Folders, recording: Recording) -> Path:
    return folders.locks / f"recording-{recording.id}"
