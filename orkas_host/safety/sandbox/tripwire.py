"""Undoing, once a script has ended, what it did to guarded files.

No back end on Linux can forbid a name that does not exist yet, and Landlock cannot guard one that does.
"""

import hashlib
import os
import re
import stat
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count

from orkas_host.base.errors import OrkasError, describe
from orkas_host.safety.sandbox import git_config
from orkas_host.safety.sandbox.guarded import CONFIGS, POINTERS, Guarded
from orkas_host.safety.sandbox.paths import HANDLE, Access, Sandbox, follower, lineage, open_exactly
from orkas_host.safety.sandbox.repos import MAX_BYTES, pointed_at

SUFFIX = ".untrusted"
MAX_NAME = 200
MAX_HASHED = 64 << 20

_IDLE = re.compile(rf"\.sample$|\{SUFFIX}(-\d+)?$")


@dataclass(frozen=True)
class _File:
    mode: int
    text: str | None
    """For a link, its target. None for what is too big, or no regular file."""
    digest: str = ""
    """For what is too big."""
    identity: tuple[str, int, int] | None = field(default=None, compare=False)
    """Stays the same if only a folder above it is renamed."""


class _Baseline:
    """The guarded files of one writable folder, before any script that is still running."""

    def __init__(self, root: str, sandbox: Sandbox, home: str) -> None:
        self.guarded = Guarded(root, sandbox, home)
        self.files = _survey(self.guarded.paths, sandbox)
        self._handles: dict[str, int] = {}  # Held, so that no other file can get the same inode.
        for path in filter(os.path.exists, self.guarded.paths):
            with suppress(OSError):
                self._handles[path] = open_exactly(path, HANDLE)
                weakref.finalize(self, os.close, self._handles[path])

    def is_in_place(self, path: str) -> bool:
        """A mount guards a file only until the user replaces it, as git does with its config."""
        with suppress(OSError):
            held = (each for each in lineage(path) if each in self._handles)
            return any(os.path.samestat(os.fstat(self._handles[each]), os.lstat(each)) for each in held)
        return False


# Scripts that overlap share a baseline, or one could vouch for what another has planted.
_baselines = weakref.WeakValueDictionary[str, _Baseline]()
_lock = threading.Lock()


class Tripwire:
    def __init__(self, sandbox: Sandbox, roots: list[str], home: str, *, is_for_script: bool) -> None:
        """The host's own writes answer only for what changes while they last."""
        self._sandbox = sandbox
        self.undone: list[str] = []
        with _lock:
            shared = _baselines if is_for_script else {}
            self._before = {root: shared.get(root) or _Baseline(root, self._sandbox, home) for root in roots}
            shared.update(self._before)
        self.guarded = frozenset[str]().union(*(baseline.guarded.paths for baseline in self._before.values()))

    def spring(self, were_read_only: bool) -> list[str]:
        """Returns a sentence on each file that it has dealt with."""
        with _lock:
            baselines, self._before = self._before, {}
            self.undone = [said for each in baselines.values() for said in self._check(each, were_read_only)]
        return self.undone

    def _check(self, before: _Baseline, were_read_only: bool) -> Iterator[str]:
        # Nothing new is followed: it could lead to any of the user's files, which would then look new too.
        looked_at = map(follower(), {*before.guarded.by_name(), *before.guarded.paths})
        first_stops = {next(iter(links), real) for real, links in looked_at}
        now = _survey(filter(self._is_writable, first_stops), self._sandbox)
        only_moved = {file.identity for file in before.files.values()}
        for path in sorted(now.keys() | before.files.keys()):
            old, new = before.files.get(path), now.get(path)
            if new == old or (new and not old and new.identity in only_moved):
                continue
            if were_read_only and (new is None or before.is_in_place(path)):
                continue
            try:
                if new is None:
                    yield from self._bring_back(path, old)
                elif not self._is_harmless(path, old, new, before.guarded):
                    yield self._set_aside(path, old or self._made_harmless(path, new))
            except (OSError, OrkasError) as error:
                yield f"{_found(path)} Look at it now, since that could not be undone: {describe(error)}."

    def _is_writable(self, path: str) -> bool:
        return self._sandbox.by_rules(path) == Access.WRITE

    def _is_harmless(self, path: str, old: _File | None, new: _File, guarded: Guarded) -> bool:
        folder, name = os.path.split(path)
        if new.text is None or not stat.S_ISREG(new.mode):
            return False
        if name in POINTERS:  # As a new worktree or submodule has them.
            is_usual = name == ".git" or os.path.dirname(folder).endswith("/worktrees")
            return old is None and is_usual and pointed_at(path, new.text) in guarded.git_folders()
        judge = git_config.Judge(path, self._is_writable)
        return name in CONFIGS and judge.is_plain_change(old.text if old else None, new.text)

    def _made_harmless(self, path: str, new: _File) -> _File | None:
        """A new repo needs a config."""
        if os.path.basename(path) == "config" and stat.S_ISREG(new.mode):
            return _File(new.mode, git_config.Judge(path, self._is_writable).only_plain(new.text or ""))
        return None

    def _bring_back(self, path: str, old: _File | None) -> Iterator[str]:
        if old and os.path.isdir(os.path.dirname(path)) and not os.path.lexists(path):
            self._write(path, old)
            outcome = "is too big to put back" if old.text is None else "is put back"
            yield f"{path} was deleted while the script ran, and {outcome}."

    def _set_aside(self, path: str, replacement: _File | None) -> str:
        folder, name = os.path.split(path)
        names = (
            f"{os.fsdecode(os.fsencode(name)[:MAX_NAME])}{SUFFIX}{f'-{number}' if number else ''}"
            for number in count()
        )
        aside = next(each for each in names if not os.path.lexists(f"{folder}/{each}"))
        parent = open_exactly(folder, HANDLE)
        try:
            if not os.access(folder, os.W_OK):  # The script can have seen to that.
                os.chmod(folder, os.fstat(parent).st_mode | stat.S_IRWXU)
            os.rename(name, aside, src_dir_fd=parent, dst_dir_fd=parent)
        finally:
            os.close(parent)
        if replacement:
            self._write(path, replacement)
        advice = "if the user wrote it, rename it back once no script or job is running"
        return f"{_found(path)} It is set aside as {aside}; {advice}."

    def _write(self, path: str, file: _File) -> None:
        if file.text is None:
            return
        if stat.S_ISLNK(file.mode):
            os.symlink(file.text, path)
            return
        with self._sandbox.open(path, "xb") as stream:
            os.fchmod(stream.fileno(), stat.S_IMODE(file.mode))
            stream.write(os.fsencode(file.text))


def _found(path: str) -> str:
    return f"{path} was written while the script ran, and git or an agent would run it unconfined."


def _survey(tops: Iterable[str], sandbox: Sandbox) -> dict[str, _File]:
    paths = (path for top in filter(os.path.lexists, tops) for path in _walk(top))
    return {path: file for path in paths if (file := _read(path, sandbox))}


def _walk(top: str) -> Iterator[str]:
    queue = [top]
    for path in queue:
        if os.path.islink(path) or not os.path.isdir(path):
            yield path
            continue
        try:
            queue += [entry.path for entry in os.scandir(path) if not _IDLE.search(entry.name)]
        except OSError:
            yield path


def _read(path: str, sandbox: Sandbox) -> _File | None:
    with suppress(OSError):
        status = os.lstat(path)
        identity = (os.path.basename(path), status.st_ino, status.st_ctime_ns)
        known = _File(status.st_mode, None, identity=identity)
        with suppress(OSError, OrkasError):
            if stat.S_ISLNK(status.st_mode):
                return replace(known, text=os.readlink(path))
            with sandbox.open(path) as file:
                if status.st_size <= MAX_BYTES:
                    return replace(known, text=os.fsdecode(file.read(MAX_BYTES)))
                if status.st_size <= MAX_HASHED:
                    return replace(known, digest=hashlib.sha256(file.read(MAX_HASHED)).hexdigest())
        return replace(known, digest=str(identity))
    return None
