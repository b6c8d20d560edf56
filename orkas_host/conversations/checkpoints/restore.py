"""Revert a checkpoint's changes. Doing it twice changes nothing more, so it can be tried again."""

import errno
import os
import shutil
import stat
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from orkas_host.base.folders import ensure_private_folder
from orkas_host.conversations.checkpoints import edits
from orkas_host.conversations.checkpoints.database import CheckpointDatabase
from orkas_host.conversations.checkpoints.scan import CACHES, with_parents
from orkas_host.conversations.checkpoints.versions import (
    GIT_HEAD,
    SKIPPED,
    FileChange,
    FileVersion,
    digest_of,
    is_folder,
    is_same,
)
from orkas_host.conversations.checkpoints.workspace import MISSING, Workspace

_IN_THE_WAY = (*MISSING, errno.EEXIST, errno.EISDIR, errno.ENOTEMPTY)


@dataclass
class RestoreResult:
    """All paths in a result are relative to the workspace."""

    restored: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    """The user has changed these paths. One that the turn changed again is back at the user's version."""
    uncertain: list[str] = field(default_factory=list)
    """These paths stay, since it is unknown whether the turn or the user has changed them."""
    not_saved: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    repos: list[str] = field(default_factory=list)
    """The turn has committed in these repos, or has checked out another commit."""
    replaced_copies: str | None = None
    earlier_copies: str | None = None
    """This folder has the files that stay, as they were before the turn."""


class _RestoreStep(NamedTuple):
    path: str
    current: FileVersion | None
    target: FileVersion | None


class Restorer:
    def __init__(
        self, database: CheckpointDatabase, workspace: Workspace, copies: Path, *, force: bool
    ) -> None:
        """With `force`, the uncertain changes count as the turn's."""
        self._database = database
        self._workspace = workspace
        self._copies = copies
        self._force = force
        self._result = RestoreResult()

    def restore(self, changes: Sequence[FileChange]) -> RestoreResult:
        histories: dict[str, list[FileChange]] = defaultdict(list)
        for change in changes:
            histories[change.path].append(change)
        steps = []
        for path in sorted(histories):
            with self._recording_failure(path):
                steps += [*self._plan(path, histories[path])]
        deepest_first = steps[::-1]
        phases = (self._clear, deepest_first), (self._put_back, steps), (self._restore_mode, deepest_first)
        for action, ordered in phases:
            for step in ordered:
                if step.path not in self._result.failed:
                    with self._recording_failure(step.path):
                        action(step)
        return self._summary(steps, histories)

    def _plan(self, path: str, history: list[FileChange]) -> Iterator[_RestoreStep]:
        modes = {each.mode for change in history for each in (change.before, change.after) if each}
        if GIT_HEAD in modes:
            self._result.repos.append(os.path.dirname(path) or ".")
            return
        if not self._workspace.is_writable(path):
            self._result.not_saved.append(path)
            return
        current = self._current_version(path, history)
        if is_same(current, history[0].before) or (SKIPPED in modes and os.path.basename(path) in CACHES):
            return
        target = FileVersion(SKIPPED) if SKIPPED in modes else self._target_version(path, current, history)
        if is_same(current, target):
            return
        if not _can_restore(current, target):
            self._result.not_saved.append(path)
            return
        if current and is_folder(current) and current.mode & 0o700 != 0o700:
            edits.set_folder_mode(self._workspace, path, current.mode | 0o700)
        yield _RestoreStep(path, current, target)

    def _target_version(
        self, path: str, version: FileVersion | None, history: Sequence[FileChange]
    ) -> FileVersion | None:
        """Go back through a path's changes, as far as the first that is not the turn's."""
        changes = [*history]
        while self._force and len(changes) > 1 and not is_same(changes[-1].after, version):
            changes.pop()  # The undo before has reverted it.
        for change in reversed(changes):
            if not is_same(change.after, version):
                self._result.kept.append(path)
                break
            if not (change.is_certain or self._force or _is_loss(change)):
                self._result.uncertain.append(path)
                break
            version = change.before
        return version

    def _current_version(self, path: str, history: Sequence[FileChange]) -> FileVersion | None:
        if (version := self._stat(path)) is None:
            return None
        known = (each for change in history for each in (change.before, change.after) if each and each.digest)
        sizes = {each.size for each in known}
        if version.has_content and version.size in sizes:
            with suppress(PermissionError):
                content = self._workspace.read(path, version.mode, version.size)
                return version._replace(digest=digest_of(content))
        return version

    def _stat(self, path: str) -> FileVersion | None:
        try:
            return FileVersion.of(self._workspace.status(path))
        except OSError as error:
            if error.errno not in MISSING:
                raise
            return None

    def _clear(self, step: _RestoreStep) -> None:
        """Remove what no rename will replace."""
        path, current, target = step
        if current and (target is None or is_folder(current) != is_folder(target)):
            self._copy_current(path, current)
            edits.remove(self._workspace, path, is_folder=is_folder(current))

    def _put_back(self, step: _RestoreStep) -> None:
        path, current, target = step
        if target and target.has_content:
            content = self._database.content(target.digest)
            self._copy_current(path, None if is_folder(current) else current)
            edits.write(self._workspace, path, target.mode, content)
        elif target and not is_folder(current):
            edits.make_folder(self._workspace, path)

    def _restore_mode(self, step: _RestoreStep) -> None:
        """Set a folder's mode. This comes last, since the mode may be read-only."""
        if step.target and is_folder(step.target):
            edits.set_folder_mode(self._workspace, step.path, step.target.mode)

    def _copy_current(self, path: str, expected: FileVersion | None) -> None:
        """Copy what is about to be replaced, and check that it has not changed since it was planned."""
        if is_folder(expected):
            return
        if expected and expected.has_content:
            copy = self._create_copy("replaced", path)
            if stat.S_ISLNK(expected.mode):
                copy.write_bytes(self._workspace.read(path, expected.mode, expected.size))
            else:
                with self._workspace.open(path) as source, copy.open("wb") as destination:
                    shutil.copyfileobj(source, destination)
            self._result.replaced_copies = str(self._copies / "replaced")
        if not is_same(self._stat(path), expected):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))

    def _create_copy(self, kind: str, path: str) -> Path:
        """Create the file for a copy. A link is copied as a file, so there is no link to follow in here."""
        copy = ensure_private_folder(self._copies) / kind / path
        ensure_private_folder(copy.parent)
        copy.touch(0o600)
        return copy

    @contextmanager
    def _recording_failure(self, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._result.failed[path] = "" if error.errno in _IN_THE_WAY else error.strerror or str(error)

    def _summary(self, steps: list[_RestoreStep], histories: dict[str, list[FileChange]]) -> RestoreResult:
        result = self._result
        done = [step for step in steps if step.path not in result.failed]
        result.restored = [step.path for step in done if step.target]
        result.removed = [step.path for step in done if not step.target]
        blocked = {path for path, cause in result.failed.items() if not cause}
        around_repos = {folder for repo in result.repos for folder in with_parents(repo)}
        result.kept = sorted({*result.kept, *(blocked - around_repos)})
        result.failed = {path: cause for path, cause in result.failed.items() if cause}
        for path in (*result.kept, *result.uncertain, *result.not_saved):
            if (earlier := histories[path][0].before) and earlier.has_content and earlier.digest:
                try:
                    self._create_copy("earlier", path).write_bytes(self._database.content(earlier.digest))
                    result.earlier_copies = str(self._copies / "earlier")
                except OSError as error:
                    result.failed[path] = f"its earlier version was not copied: {error.strerror}"
        return result


def _is_loss(change: FileChange) -> bool:
    """Return whether a file was deleted or emptied. Whoever did it, putting it back overwrites nothing."""
    after = change.after
    is_empty = after is None or (stat.S_ISREG(after.mode) and not after.size)
    return is_empty and change.before is not None


def _can_restore(current: FileVersion | None, target: FileVersion | None) -> bool:
    if target is None:  # A file that is too large to save may be one of the user's that the turn has renamed.
        return not (current and current.has_content and not current.digest)
    return is_folder(target) or bool(target.digest)
