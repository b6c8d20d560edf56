"""Log which paths a supervised child changes, so that a checkpoint can tell its changes from the user's.

A record is a sign, the path's mtime, a space, the path and a NUL. `+` comes before a change, and `=` once no
process of the child has the file open. A moved folder's path ends with a slash.
Readers draw no conclusion from an empty log, so a log that cannot be kept complete is emptied.
"""

import time

from orkas_host.safety.process.keeper import descendants, os, stat

CHANGING, CLOSED = "+", "="
MAX_BYTES = 64 << 20
TOUCH_SECONDS = 1
PAUSE_PER_WORK = 10


class ChangeLog:
    def __init__(self, descriptor: int) -> None:
        """`descriptor` is that of a file or a pipe, or 0 if no log is wanted."""
        self._descriptor = descriptor
        self._changing: set[str] = set()
        self._touched: dict[str, tuple[str, float]] = {}
        self._due_at = 0.0

    @property
    def is_kept(self) -> bool:
        return bool(self._descriptor)

    def add(self, path: str) -> None:
        if self._descriptor and path not in self._changing:
            self._changing.add(path)
            self._write([_record(CHANGING, path, _lstat(path))])

    def add_touch(self, path: str) -> None:
        """The child sets the times itself, after this. So the path stays open until its mtime has changed."""
        self.add(path)
        self._touched[path] = _record(CLOSED, path, _lstat(path)), time.monotonic() + TOUCH_SECONDS

    def add_rename(self, source: str, target: str) -> None:
        """Log the target with the source's mtime, which shows whether somebody else has just written it."""
        if self._descriptor and source not in self._changing:
            self._write([_record(CHANGING, target, _lstat(source))])

    def add_move(self, source: str, target: str) -> None:
        """Log a folder's move. A file that is open in it is still being changed, under its new name."""
        if self._descriptor:
            inside = [path for path in self._changing if path.startswith(f"{source}/")]
            carried = [target + path[len(source) :] for path in inside]
            self._changing.update(carried)
            moves = [_record(CLOSED, f"{folder}/", None) for folder in (source, target)]
            self._write([*moves, *(_record(CHANGING, path, None) for path in carried)])

    def note_closed(self, *, at_once: bool = False) -> None:
        """Log the files that are no longer open. This polls, since writes and `close` are not supervised."""
        began = time.monotonic()
        if not (self._descriptor and self._changing) or (began < self._due_at and not at_once):
            return
        # The keeper comes first, since it hands each file over before it closes it.
        pids = [os.getpid(), *descendants.descendants()]
        in_use = {file for pid in pids for file in descendants.open_files(pid).values()}
        if {*descendants.descendants()} <= {*pids}:  # A newer process may have inherited an open file.
            self._touched = {
                path: (before, deadline)
                for path, (before, deadline) in self._touched.items()
                if began < deadline and not at_once and before == _record(CLOSED, path, _lstat(path))
            }
            found = ((path, _lstat(path)) for path in self._changing - self._touched.keys())
            closed = {path: st for path, st in found if not st or (st.st_dev, st.st_ino) not in in_use}
            self._changing -= closed.keys()
            self._write([_record(CLOSED, path, status) for path, status in closed.items()])
        self._due_at = began + (time.monotonic() - began) * PAUSE_PER_WORK

    def _write(self, records: list[str]) -> None:
        if not append(self._descriptor, "".join(records).encode(errors="surrogateescape")):
            self._descriptor = 0


def append(descriptor: int, data: bytes) -> bool:
    """Write to the log, and return whether it is still complete."""
    status = os.fstat(descriptor)
    try:
        while data and status.st_size <= MAX_BYTES:
            data = data[os.write(descriptor, data) :]
    except OSError:
        pass
    if data and stat.S_ISREG(status.st_mode):
        os.ftruncate(descriptor, 0)
    return not data


def _record(sign: str, path: str, status: os.stat_result | None) -> str:
    """Format one record. A folder's mtime is left out, since it changes with the folder's entries."""
    mtime = status.st_mtime_ns if status and not stat.S_ISDIR(status.st_mode) else 0
    return f"{sign}{mtime} {path}\0"


def _lstat(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None
