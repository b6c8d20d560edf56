"""These rules keep a repo's history. Objects and reflogs can only grow, and refs move as git moves them.

Each commit that a ref stops pointing to is added to the reflog of `ORKAS_HEAD`, which keeps it from git's
garbage collection as any reflog does.
"""

from __future__ import annotations

import errno
import os
import time

from orkas_host.safety.guard import repos
from orkas_host.safety.guard.rule import (
    APPEND,
    CHMOD,
    CREATE,
    FILE_CHANGES,
    FOLDER_CHANGES,
    IS_HISTORY,
    MAKE_FOLDER,
    REMOVE,
    REPLACE,
    WriteRule,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

BACKUP_REF = "ORKAS_HEAD"
MAX_REFS_BYTES = 256 << 20

_FOLDER_NAMES = ("info", "lfs", "logs", "objects", "refs", "reftable")
NAMES = frozenset({*_FOLDER_NAMES, "head", "index", "orkas_head", "packed-refs", "shallow"})

_REQUIRED_FOLDERS = ("objects", "objects/info", "objects/pack", "refs", "refs/heads", "refs/tags", "reftable")
_READ_ONLY = ("info/grafts", "logs/orkas_head", "objects/info/alternates", "orkas_head")
_TRANSIENT_REFS = ("refs/bisect/", "refs/prefetch/", "refs/remotes/", "refs/rewritten/", "refs/worktree/")
_STASH = "refs/stash"
_LOCKS = (".lock", "packed-refs.new")
_DERIVED_OBJECTS = ("objects/incoming-", "objects/info/packs", "objects/tmp_objdir-")
_DERIVED = (*_DERIVED_OBJECTS, "lfs/cache", "lfs/incomplete", "lfs/tmp")


def holds_history(git_folder: str) -> bool:
    """Return whether a git folder holds history. One that merely has a `HEAD` does not."""
    is_dot_git = git_folder.lower().endswith("/.git")
    return is_dot_git or _is_worktree(git_folder) or repos.has_entry(git_folder, "objects")


def _is_worktree(git_folder: str) -> bool:
    return os.path.dirname(git_folder).endswith("/worktrees") and not repos.has_entry(git_folder, "objects")


class HistoryGuard:
    """This gives the rule for each path in one of the user's git folders."""

    def __init__(self, folder: str, owns_file: Callable[[str], bool], may_delete_refs: bool) -> None:
        self.folder = folder
        self._owns_file = owns_file
        self.may_delete_refs = may_delete_refs
        self._is_worktree = _is_worktree(folder)

    def rule_for(self, path: str) -> WriteRule | None:
        name = path[len(self.folder) + 1 :]
        lowered = name.casefold()
        if lowered.endswith(_LOCKS):
            return self._lock_rule(path, lowered)
        if lowered in _REQUIRED_FOLDERS:
            return WriteRule(path, IS_HISTORY, FOLDER_CHANGES if self._is_worktree else {MAKE_FOLDER})
        if lowered in _READ_ONLY:
            return WriteRule(path, IS_HISTORY)
        match lowered.partition("/")[0]:
            case "head" | "refs":
                return _RefRule(path, self, name)
            case "logs":
                return _ReflogRule(path, self, name.partition("/")[2])
            case "packed-refs":
                return _PackedRefsRule(path, self)
            case "objects" | "lfs" | "reftable":
                return self._storage_rule(path, lowered)
            case "index":
                by_git = (CREATE, REPLACE) if self.is_locked(name) else ()
                removal = (REMOVE,) if self._is_worktree else ()
                return WriteRule(path, IS_HISTORY, {CHMOD, *by_git, *removal})
            case "shallow":  # A new one would cut off the commits before it.
                return WriteRule(path, IS_HISTORY, {REPLACE, REMOVE} if self.is_locked(name) else set())
        return None

    def may_delete(self, ref: str) -> bool:
        if ref == "HEAD":
            return self._is_worktree
        is_empty_stash = ref == _STASH and not repos.read_text(f"{self.folder}/logs/{ref}")
        return self.may_delete_refs or is_empty_stash or ref.startswith(_TRANSIENT_REFS)

    def is_locked(self, name: str) -> bool:
        """Return whether the child holds git's lock on a file, as git does and `rm` does not."""
        return self._owns_file(f"{self.folder}/{name}.lock")

    def packed_refs(self) -> dict[str, str]:
        return _parse_packed(repos.read_text(f"{self.folder}/packed-refs", MAX_REFS_BYTES))

    def back_up(self, ids: Iterable[tuple[str, str]]) -> None:
        """Add pairs of a ref and its former commit to the backup reflog."""
        kept = [(ref, id) for ref, id in ids if _is_object_id(id) and not ref.startswith(_TRANSIENT_REFS)]
        if not kept:
            return
        common = os.path.dirname(os.path.dirname(self.folder)) if self._is_worktree else self.folder
        author = f"orkas-host <> {int(time.time())} +0000"
        lines = [f"{id} {id} {author}\t{ref}, before a script changed it\n" for ref, id in kept]
        os.makedirs(f"{common}/logs", exist_ok=True)
        _write(f"{common}/logs/{BACKUP_REF}", os.O_APPEND, "".join(lines))
        _write(f"{common}/{BACKUP_REF}", os.O_TRUNC, f"{kept[-1][1]}\n")

    def _lock_rule(self, path: str, name: str) -> WriteRule:
        """Git renames a lock file into place, so the child must not write one that the user's git holds."""
        if name.startswith("reftable/") and name != "reftable/tables.list.lock":
            raise OSError(errno.EEXIST, "git takes the table for locked, and leaves it unmerged")
        is_own = self._owns_file(path) or name == "index.lock"  # The index's lock is often left stale.
        return _CreatorOnlyRule(path, is_own)

    def _storage_rule(self, path: str, name: str) -> WriteRule | None:
        if name == "reftable/tables.list":
            return _TableListRule(path, self)
        if self._is_worktree or name.startswith(_DERIVED) or name.endswith(".keep"):
            return None
        return _CreatorOnlyRule(path, self._owns_file(path))


class _CreatorOnlyRule(WriteRule):
    """The child may create this file and then change it, but may not change one that another has made."""

    def __init__(self, path: str, is_own: bool) -> None:
        super().__init__(path, IS_HISTORY, {*FOLDER_CHANGES, *(FILE_CHANGES if is_own else (CREATE, CHMOD))})
        is_loose_object = _is_object_id("".join(path.split("/")[-2:]))
        self.depends_on_creator = not is_loose_object


class _RefRule(WriteRule):
    def __init__(self, path: str, history: HistoryGuard, ref: str) -> None:
        is_locked = history.is_locked(ref)
        allowed = {CHMOD, *FOLDER_CHANGES} if ref != "HEAD" else {CHMOD}
        if history.may_delete(ref) and (is_locked or ref == "HEAD"):
            allowed.add(REMOVE)
        super().__init__(path, IS_HISTORY, allowed, {CREATE, REPLACE} if is_locked else set())
        self._history = history
        self._ref = ref

    def review(self, content: bytes, change: str) -> bytes:
        if not (content.startswith(b"ref: refs/") or _is_object_id(os.fsdecode(content).strip())):
            raise self.refusal()
        self._back_up()
        return content

    def before_removal(self) -> None:
        self._back_up()

    def _back_up(self) -> None:
        if not self._ref.startswith(_TRANSIENT_REFS):
            id = repos.read_text(self.path).strip() or self._history.packed_refs().get(self._ref, "")
            self._history.back_up([(self._ref, id)])


class _ReflogRule(WriteRule):
    """A reflog can only grow, except for the stash's, from which `git stash pop` removes a line."""

    def __init__(self, path: str, history: HistoryGuard, ref: str) -> None:
        allowed, reviewed = {CHMOD, *FOLDER_CHANGES}, {CREATE, APPEND}
        if history.may_delete(ref) and (history.is_locked(ref) or ref == "HEAD" or history.may_delete_refs):
            allowed.add(REMOVE)
        if ref == _STASH and history.is_locked(ref):
            reviewed.add(REPLACE)
        super().__init__(path, IS_HISTORY, allowed, reviewed)
        self._history = history
        self._ref = ref

    def review(self, content: bytes, change: str) -> bytes:
        if change == REPLACE:
            dropped = self._logged_ids().keys() - _logged_ids(os.fsdecode(content))
            if len(dropped) > 1:
                raise self.refusal()
            self._history.back_up((self._ref, id) for id in dropped)
        return content

    def before_removal(self) -> None:
        self._history.back_up((self._ref, id) for id in self._logged_ids())

    def _logged_ids(self) -> dict[str, None]:
        return _logged_ids(repos.read_text(self.path, MAX_REFS_BYTES))


class _PackedRefsRule(WriteRule):
    def __init__(self, path: str, history: HistoryGuard) -> None:
        super().__init__(path, IS_HISTORY, {CHMOD}, {CREATE, REPLACE})
        self._history = history

    def review(self, content: bytes, change: str) -> bytes:
        old, new = self._history.packed_refs(), _parse_packed(os.fsdecode(content))
        if not all(self._history.may_delete(ref) for ref in old.keys() - new.keys()):
            raise self.refusal()
        self._history.back_up((ref, id) for ref, id in old.items() if new.get(ref) != id)
        return content


class _TableListRule(WriteRule):
    """A repo in the reftable format keeps all its refs and reflogs in the tables that this file lists."""

    def __init__(self, path: str, history: HistoryGuard) -> None:
        super().__init__(path, IS_HISTORY, {CHMOD}, {REPLACE})
        self._history = history

    def review(self, content: bytes, change: str) -> bytes:
        old, new = repos.read_text(self.path), os.fsdecode(content)
        if not (new.startswith(old) and all(map(self._deletes_no_history, new[len(old) :].split()))):
            raise self.refusal()
        return content

    def _deletes_no_history(self, name: str) -> bool:
        from orkas_host.safety.guard.reftable import deletions_in

        try:
            with open(f"{os.path.dirname(self.path)}/{os.path.basename(name)}", "rb") as table:
                refs, logs = deletions_in(table.read(MAX_REFS_BYTES))
        except ValueError:
            return False
        if logs.count(_STASH) > 1 and not self._history.may_delete_refs:
            return False
        persistent = (ref for ref in (*refs, *logs) if ref == "HEAD" or ref.startswith("refs/"))
        return all(ref == _STASH or self._history.may_delete(ref) for ref in persistent)


def _parse_packed(text: str) -> dict[str, str]:
    lines = (line.partition(" ") for line in text.splitlines())
    return {ref: id for id, _, ref in lines if _is_object_id(id)}


def _logged_ids(reflog: str) -> dict[str, None]:
    return dict.fromkeys(id for line in reflog.splitlines() for id in line.split(" ", 2)[1:2])


def _is_object_id(text: str) -> bool:
    return len(text) in (40, 64) and not text.strip("0123456789abcdef") and bool(text.strip("0"))


def _write(path: str, flag: int, text: str) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | flag, 0o666), "wb") as file:
        file.write(os.fsencode(text))
