"""Keep checkpoints within their size and age: choose the files to save, and the checkpoints to delete."""

import shutil
import time
from collections.abc import Collection

from orkas_host.base.atomic import delete_older_than
from orkas_host.base.folders import Folders
from orkas_host.base.settings import CHECKPOINT_DAYS, CHECKPOINT_FILE_SIZE, CHECKPOINT_SIZE
from orkas_host.conversations.checkpoints.database import CheckpointDatabase
from orkas_host.conversations.checkpoints.git_state import unmodified_files
from orkas_host.conversations.checkpoints.scan import BUILD_OUTPUT
from orkas_host.conversations.checkpoints.versions import FileVersion
from orkas_host.conversations.checkpoints.workspace import Workspace

SMALL_FILE = 1 << 20
DISK_RESERVE = 256 << 20
"""This much of the disk, or a tenth of a small one, is left for the log and the user's own work."""


class CheckpointLimits:
    def __init__(self, folders: Folders, database: CheckpointDatabase, in_use: Collection[str]) -> None:
        """The checkpoints that are `in_use` are never deleted."""
        self._folders = folders
        self._database = database
        self._in_use = in_use
        self._size = CHECKPOINT_SIZE.read(folders) << 20
        self._file_size = CHECKPOINT_FILE_SIZE.read(folders) << 20

    def delete_expired(self) -> None:
        days = CHECKPOINT_DAYS.read(self._folders)
        delete_older_than(self._folders.undone, days)
        oldest = time.time() - days * 24 * 3600
        self._database.delete_checkpoints([id for id, used_at in self._deletable() if used_at < oldest])

    def choose_files(self, workspace: Workspace, files: dict[str, FileVersion], saved: int) -> list[str]:
        """Return those of `files` to save, given how many bytes of the workspace are `saved` already.

        A workspace gets half of the size, so that there is room for the versions that a turn replaces. Its
        replaceable files get half of that, so that there is room for the user's next draft.
        """
        files = {path: version for path, version in files.items() if version.size <= self._file_size}
        wanted = sum(version.size for version in files.values())
        room = self._make_room(min(wanted, self._size // 2 - saved))
        if wanted <= min(room, self._size // 4 - saved):
            return [*files]
        replaceable = _replaceable(workspace, files)
        chosen, total = [], 0
        for path in sorted(files, key=lambda path: (path in replaceable, files[path].size)):
            share = self._size // 4 if path in replaceable else self._size // 2
            if total + files[path].size <= min(room, share - saved):
                chosen.append(path)
                total += files[path].size
        return chosen

    def _make_room(self, wanted: int) -> int:
        """Delete the oldest checkpoints until `wanted` bytes fit, and return how many do."""
        if self._database.size + wanted > self._size:
            self._database.delete_checkpoints([])
        while self._database.size + wanted > self._size and (old := self._deletable()):
            self._database.delete_checkpoints([id for id, _ in old[: 1 + len(old) // 10]])
        disk = shutil.disk_usage(self._folders.checkpoints)
        free = disk.free - min(DISK_RESERVE, disk.total // 10)
        return max(min(self._size - self._database.size, free // 2), 0)

    def _deletable(self) -> list[tuple[str, float]]:
        checkpoints = self._database.checkpoints_by_age().items()
        return [(id, used_at) for id, used_at in checkpoints if id not in self._in_use]


def _replaceable(workspace: Workspace, files: dict[str, FileVersion]) -> set[str]:
    """Return the files that git can restore, or that a program has probably made."""
    return unmodified_files(workspace.root, files) | {
        path
        for path, version in files.items()
        if not BUILD_OUTPUT.isdisjoint(path.split("/")[:-1])
        or (version.size > SMALL_FILE and workspace.is_ignored(path, False))
    }
