"""Find out which files and folders have changed.

A change that was complete before the question is always in the answer. Linux queues an inotify event before
the write that caused it returns, so reading the queue is exact, and costs the same for any number of paths.
What inotify cannot watch, which on macOS is everything, is polled with `stat`.

No library gives that guarantee: watchdog and watchfiles deliver events late, from a thread. The inotify
bindings start a process to find libc, which only the launcher may do.
"""

import ctypes
import os
import select
import struct
import time
import weakref
from contextlib import suppress
from functools import cache
from pathlib import Path

_NEW_ENTRIES = 0x80 | 0x100  # IN_MOVED_TO and IN_CREATE.
_EDITS = 0x2 | 0x4 | 0x400 | 0x800  # IN_MODIFY, IN_ATTRIB, IN_DELETE_SELF and IN_MOVE_SELF.
_ALL_CHANGES = _NEW_ENTRIES | _EDITS | 0x40 | 0x200  # With IN_MOVED_FROM and IN_DELETE.
_OVERFLOW, _WATCH_REMOVED = 0x4000, 0x8000
_EVENT = struct.Struct("iIII")

_Version = tuple[int, ...] | None
"""None means that the path has changed so recently that a further change might leave the same timestamp."""

_libc = ctypes.CDLL(None)
_paths_by_watcher: dict[int, dict[int, str]] = {}


class FolderWatcher:
    """Watch a path before reading it, so that no write falls in between. Use it from one thread at a time."""

    def __init__(self) -> None:
        self._paths: dict[int, str] = {}
        self._polled: dict[str, _Version] = {}
        self.polled_folders: dict[str, _Version] = {}
        """These are the folders of `watch_new_entries` that inotify does not watch."""
        has_inotify = hasattr(_libc, "inotify_init1")
        self._inotify: int = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if has_inotify else -1
        self._queue = select.poll()
        if self._inotify >= 0:
            self._queue.register(self._inotify, select.POLLIN)
            _paths_by_watcher[self._inotify] = self._paths
            self._release = weakref.finalize(self, _close_inotify, self._inotify)

    @property
    def count(self) -> int:
        return len(self._paths) + len(self._polled) + len(self.polled_folders)

    def watch(self, folder: str | Path) -> None:
        """Watch a file, or a folder and the files directly in it. It need not exist yet."""
        if not self._add_watch(folder := os.fspath(folder), _ALL_CHANGES):
            self._polled.setdefault(folder, _version_of(folder))
            with suppress(OSError), os.scandir(folder) as entries:
                for file in (entry.path for entry in entries if not entry.is_dir(follow_symlinks=False)):
                    self._polled.setdefault(file, _version_of(file))

    def watch_file(self, file: str) -> None:
        if self._add_watch(file, _EDITS):
            self._polled.pop(file, None)
        elif os.path.lexists(file):
            self._polled.setdefault(file, _version_of(file))

    def watch_new_entries(self, folder: str) -> None:
        """Watch for new names in one of a large tree's folders. These give way when watches are scarce."""
        is_in_quota = sum(map(len, _paths_by_watcher.values())) < _max_watches()
        if is_in_quota and self._add_watch(folder, _NEW_ENTRIES):
            self.polled_folders.pop(folder, None)
        elif os.path.lexists(folder):
            self.polled_folders.setdefault(folder, _version_of(folder))

    def changed(self) -> bool:
        """Return whether anything has changed since the last call. If so, watch and read everything again."""
        if has_changed := bool(self.take_changed()):
            self.stop_polling()
        return has_changed

    def stop_polling(self) -> None:
        """Forget the polled paths, since the caller is about to watch and read everything again."""
        self._polled.clear()

    def take_changed(self, *, poll_folders: bool = True) -> list[str]:
        """Return the paths that are new or have changed since the last call."""
        changed: list[str] = []
        while self._inotify >= 0 and self._queue.poll(0):
            changed += self._paths_in(os.read(self._inotify, 1 << 16))
        if self._polled:
            changed += _poll(self._polled)
        if poll_folders and self.polled_folders:
            changed += _poll(self.polled_folders)
        return changed

    def close(self) -> None:
        """Release the kernel's watches. A caller that goes on asking is answered by polling."""
        if self._inotify >= 0:
            self._release()
            self._inotify = -1
            self._polled |= dict.fromkeys(self._paths.values())
            self._paths.clear()

    def _add_watch(self, path: str, events: int) -> bool:
        id = _libc.inotify_add_watch(self._inotify, os.fsencode(path), events) if self._inotify >= 0 else -1
        if id >= 0:
            self._paths[id] = path
        return id >= 0

    def _paths_in(self, events: bytes) -> list[str]:
        paths, offset = list[str](), 0
        while offset < len(events):
            id, kind, _, length = _EVENT.unpack_from(events, offset)
            offset += _EVENT.size + length
            name = os.fsdecode(events[offset - length : offset].rstrip(b"\0"))
            if kind & _OVERFLOW:
                paths += self._paths.values()
            elif path := self._paths.pop(id, None) if kind & _WATCH_REMOVED else self._paths.get(id):
                paths.append(os.path.join(path, name) if name else path)
        return paths


def _poll(known: dict[str, _Version]) -> list[str]:
    changed = [path for path, old in known.items() if old is None or old != _version_of(path)]
    for path in changed:
        known[path] = _version_of(path)
        if not os.path.lexists(path):
            del known[path]
    return changed


def _version_of(path: str) -> _Version:
    now = time.time_ns()
    try:
        status = os.stat(path)
    except OSError:
        return ()
    # Timestamps advance by clock ticks of up to 10 ms, and on HFS+ and FAT by up to two seconds.
    tick_ns = 20_000_000 if status.st_ctime_ns % 10**9 else 2_020_000_000
    if abs(now - status.st_ctime_ns) < tick_ns:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _close_inotify(descriptor: int) -> None:
    del _paths_by_watcher[descriptor]
    os.close(descriptor)


@cache
def _max_watches() -> int:
    """Return a quarter of the user's quota, which their editors and build tools need too."""
    with suppress(OSError):
        return int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // 4
    return 0
