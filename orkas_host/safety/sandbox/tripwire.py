"""Setting aside, once a script has ended, what it planted in guarded files.

No back end can forbid a name that does not exist yet, and Landlock cannot guard one that does.
"""

import os
import re
import stat
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from weakref import WeakValueDictionary

from orkas_host.base.errors import OrkasError, describe
from orkas_host.safety.sandbox.guarded import MAX_BYTES, POINTERS, guarded_in, pointed_at
from orkas_host.safety.sandbox.paths import HANDLE, Access, Sandbox, lineage, open_exactly

SUFFIX = ".untrusted"

_IDLE = re.compile(rf"\.sample$|\{SUFFIX}(-\d+)?$")
_PLAIN_SECTION = re.compile(rb'\[(core|extensions|pull|user|(branch|remote|submodule) "[^"\\]*")\]')
_PLAIN_SETTING = re.compile(
    rb"(active|autocrlf|bare|email|fetch|filemode|ignorecase|logallrefupdates|merge|name|objectformat"
    rb"|partialclonefilter|precomposeunicode|promisor|rebase|refstorage|remote|repositoryformatversion"
    rb"|sparsecheckout\w*|symlinks|tagopt|url|vscode-merge-base|worktreeconfig) *=[^\\\r]*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _File:
    mode: int
    content: bytes | None
    """A link's target. None for what is too big, or no regular file."""
    stamp: int = 0


@dataclass
class _Baseline:
    guarded: set[str]
    existing: set[str]
    files: dict[str, _File]


# Scripts that overlap share a baseline, or one could vouch for what another has planted.
_baselines = WeakValueDictionary[str, _Baseline]()
_lock = threading.Lock()


class Tripwire:
    def __init__(self, sandbox: Sandbox, roots: list[str]) -> None:
        self._sandbox = replace(sandbox, guarded=frozenset())
        with _lock:
            self._before = {root: _baselines.get(root) or self._survey(root) for root in roots}
            _baselines.update(self._before)

    @property
    def guarded(self) -> frozenset[str]:
        return frozenset().union(*(baseline.guarded for baseline in self._before.values()))

    def spring(self, existing_were_safe: bool) -> list[str]:
        """Returns a sentence on each planted file."""
        with _lock:
            baselines, self._before = self._before, {}
            return [
                self._undo(path, before.files.get(path))
                for root, before in baselines.items()
                for path, now in self._survey(root).files.items()
                if not (existing_were_safe and not before.existing.isdisjoint(lineage(path)))
                and self._is_planted(path, before.files.get(path), now)
                and os.path.lexists(path)
            ]

    def _survey(self, root: str) -> _Baseline:
        guarded = guarded_in(root, self._sandbox)
        present = sorted(filter(os.path.lexists, guarded))
        files = {path: file for top in present for path in _walk(top) if (file := self._read(path))}
        return _Baseline(guarded, {path for path in present if not os.path.islink(path)}, files)

    def _read(self, path: str) -> _File | None:
        with suppress(OSError):
            status = os.lstat(path)
            with suppress(OSError, OrkasError):
                if stat.S_ISLNK(status.st_mode):
                    return _File(status.st_mode, os.fsencode(os.readlink(path)))
                if status.st_size <= MAX_BYTES:
                    with self._sandbox.open(path) as file:
                        return _File(status.st_mode, file.read(MAX_BYTES))
            return _File(status.st_mode, None, status.st_ctime_ns)
        return None

    def _is_planted(self, path: str, before: _File | None, now: _File) -> bool:
        if now == before or now.content is None or not stat.S_ISREG(now.mode):
            return now != before
        name = os.path.basename(path)
        if name in POINTERS:  # What it points at is surveyed too, if the script could write there.
            target = pointed_at(path, os.fsdecode(now.content.partition(b"\0")[0]))
            return self._sandbox.by_rules(target) != Access.WRITE
        if name in ("config", "config.worktree"):
            added = set(_settings(now.content)) - set(_settings((before and before.content) or b""))
            return not all(_PLAIN_SECTION.fullmatch(s) and _PLAIN_SETTING.fullmatch(v) for s, v in added)
        return True

    def _undo(self, path: str, before: _File | None) -> str:
        found = f"{path} was written while the script ran, and git or an agent would run it unconfined."
        try:
            return f"{found} What was written is set aside as {self._set_aside(path, before)}."
        except (OSError, OrkasError) as error:
            return f"{found} Look at it now, since it could not be set aside: {describe(error)}."

    def _set_aside(self, path: str, before: _File | None) -> str:
        folder, name = os.path.split(path)
        names = (f"{name}{SUFFIX}{f'-{number}' if number else ''}" for number in count())
        aside = next(each for each in names if not os.path.lexists(f"{folder}/{each}"))
        parent = open_exactly(folder, HANDLE)
        try:
            if not os.access(folder, os.W_OK):  # The script can have seen to that.
                os.chmod(folder, os.fstat(parent).st_mode | stat.S_IRWXU)
            os.rename(name, aside, src_dir_fd=parent, dst_dir_fd=parent)
            if before and before.content is not None and stat.S_ISLNK(before.mode):
                os.symlink(before.content, os.fsencode(name), dir_fd=parent)
            elif before and before.content is not None:
                with self._sandbox.open(path, "xb") as file:
                    os.fchmod(file.fileno(), stat.S_IMODE(before.mode))
                    file.write(before.content)
        finally:
            os.close(parent)
        return aside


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


def _settings(config: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each line of a git config, with the last line before it that could open a section."""
    section = b""
    for line in (line.strip() for line in config.split(b"\n")):
        if line.startswith(b"["):
            section = line
        if line and not _PLAIN_SECTION.fullmatch(line):
            yield section, line
