"""Knowing whether any folder has changed, without looking at each.

The kernel queues an inotify event before the write that caused it returns, so asking is exact.
Watcher libraries deliver events late, from a thread, or start a process to find libc.
"""

import ctypes
import errno
import os
from contextlib import suppress
from pathlib import Path

# IN_MODIFY, IN_ATTRIB, and every move, creation and deletion.
_CHANGES = 0x2 | 0x4 | 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800


class FolderWatcher:
    """Without inotify, or past the user's quota of watches, it always reports a change."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None, use_errno=True)
        available = hasattr(self._libc, "inotify_init1")
        self._events: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if available else -1

    def watch(self, folder: str | Path) -> None:
        if self._events < 0 or self._libc.inotify_add_watch(self._events, os.fsencode(folder), _CHANGES) >= 0:
            return
        if ctypes.get_errno() in (errno.ENOSPC, errno.ENOMEM):
            self.close()
        else:
            self.watch(os.path.dirname(os.path.realpath(folder)))  # It will appear, or open up, in there.

    def changed(self) -> bool:
        """Whether anything has happened since the last call."""
        if self._events < 0:
            return True
        happened = False
        with suppress(BlockingIOError):
            while os.read(self._events, 1 << 16):
                happened = True
        return happened

    def close(self) -> None:
        if self._events >= 0:
            os.close(self._events)
        self._events = -1
