"""Knowing which files and folders have changed, at a cost that does not grow with their number."""

import ctypes
import os
import select
import struct
import time
import weakref
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

ALWAYS_POLLED = 100
POLL_SECONDS = 1
SHARE_OF_QUOTA = 4

_OF_FOLDERS = 0x80 | 0x100  # IN_MOVED_TO and IN_CREATE.
_OF_FILES = 0x2 | 0x4 | 0x400 | 0x800  # IN_MODIFY, IN_ATTRIB, IN_DELETE_SELF and IN_MOVE_SELF.
_OVERFLOW, _WATCH_REMOVED = 0x4000, 0x8000
_EVENT = struct.Struct("iIII")

_libc = ctypes.CDLL(None)

Version = tuple[int, int, int] | None


class FileWatcher:
    """The kernel queues an inotify event before the write that caused it returns, so asking is exact.

    What it cannot watch is polled: the files and the first folders each time, and the rest every second.
    """

    def __init__(self) -> None:
        self._paths: dict[int, str] = {}
        self._polled_files: dict[str, Version] = {}
        self._polled_folders: dict[str, Version] = {}
        self._polled_all_at = time.monotonic()
        has_inotify = hasattr(_libc, "inotify_init1")
        self._events: int = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if has_inotify else -1
        self._queue = select.poll()
        if self._events >= 0:
            self._queue.register(self._events, select.POLLIN)
            weakref.finalize(self, os.close, self._events)
            _watchers.add(self)

    @property
    def count(self) -> int:
        return len(self._paths) + len(self._polled_files) + len(self._polled_folders)

    def watch(self, path: str, *, is_folder: bool) -> None:
        polled, wanted = (self._polled_folders, _OF_FOLDERS) if is_folder else (self._polled_files, _OF_FILES)
        may_watch = self._events >= 0 and sum(len(each._paths) for each in [*_watchers]) < _most_watches()
        id = _libc.inotify_add_watch(self._events, os.fsencode(path), wanted) if may_watch else -1
        if id >= 0:
            self._paths[id] = path
            polled.pop(path, None)
        elif os.path.lexists(path):
            polled[path] = _version_of(path)

    def take_changed(self) -> list[str]:
        """Return the paths that are new or have changed since the last call."""
        changed: list[str] = []
        while self._events >= 0 and self._queue.poll(0):
            changed += self._paths_in(os.read(self._events, 1 << 16))
        if self._polled_files or self._polled_folders:
            changed += self._polled()
        return changed

    def _paths_in(self, data: bytes) -> list[str]:
        paths, at = list[str](), 0
        while at < len(data):
            id, kind, _, length = _EVENT.unpack_from(data, at)
            at += _EVENT.size + length
            name = os.fsdecode(data[at - length : at].rstrip(b"\0"))
            if kind & _OVERFLOW:
                paths += self._paths.values()
            elif path := self._paths.pop(id, None) if kind & _WATCH_REMOVED else self._paths.get(id):
                paths.append(os.path.join(path, name) if name else path)
        return paths

    def _polled(self) -> list[str]:
        most = ALWAYS_POLLED
        if time.monotonic() - self._polled_all_at > POLL_SECONDS:
            most, self._polled_all_at = len(self._polled_folders), time.monotonic()
        due = [*self._polled_files.items(), *islice(self._polled_folders.items(), most)]
        changed = [path for path, version in due if _version_of(path) != version]
        for path in (each for each in changed if not os.path.lexists(each)):
            self._polled_files.pop(path, None)
            self._polled_folders.pop(path, None)
        return changed


_watchers = weakref.WeakSet[FileWatcher]()


@cache
def _most_watches() -> int:
    """The user's editors and build tools draw on the same quota."""
    with suppress(OSError):
        return int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // SHARE_OF_QUOTA
    return 0


def _version_of(path: str) -> Version:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
