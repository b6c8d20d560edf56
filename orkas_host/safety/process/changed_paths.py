"""Reading the paths that a child has changed from the log that its keeper writes."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from orkas_host.base.paths import is_within, path_and_parents
from orkas_host.safety.process.keeper.change_log import CHANGING, append

change_log = ContextVar[Path | None]("change_log", default=None)
"""The scripts of the current call list their changes in this file."""


@contextmanager
def open_change_log(is_supervised: bool) -> Iterator[int]:
    """Yield a descriptor for a keeper, or 0 if there is no log to keep."""
    with ExitStack() as stack:
        descriptor = 0
        with suppress(OSError):
            if is_supervised and (path := change_log.get()):
                stack.callback(os.close, opened := os.open(path, os.O_WRONLY | os.O_APPEND))
                os.write(opened, b"\0")
                descriptor = opened
        yield descriptor


class ServerChanges:
    """The change log of a server, which outlasts its calls. Each call gets a copy of its own part."""

    def __init__(self, on_move: Callable[[str], None]) -> None:
        """`on_move` is called with each folder that is renamed."""
        self._on_move = on_move
        self.source, self.descriptor = os.pipe()
        os.set_blocking(self.source, False)
        self._unfinished = b""
        self._changing: dict[bytes, bytes] = {}
        self._copies: set[int] = set()

    def close(self) -> None:
        os.close(self.source)
        os.close(self.descriptor)
        self.source = 0

    def read(self) -> None:
        """Call this whenever `source` is readable, or the server would have to wait."""
        with suppress(BlockingIOError):
            while self.source:
                *records, self._unfinished = (self._unfinished + os.read(self.source, 1 << 16)).split(b"\0")
                self._pass_on(records)

    @contextmanager
    def copying(self) -> Iterator[None]:
        """Copy to the current call's log, beginning with the files that the server has open already."""
        with open_change_log(True) as copy:
            self.read()
            if copy and append(copy, _encoded(*self._changing.values())):
                self._copies.add(copy)
            try:
                yield
            finally:
                self.read()
                self._copies.discard(copy)

    def _pass_on(self, records: list[bytes]) -> None:
        for record in records:
            self._changing.pop(path := record.partition(b" ")[2], None)
            if record.startswith(CHANGING.encode()):
                self._changing[path] = record
            elif path.endswith(b"/"):
                self._on_move(os.fsdecode(path[:-1]))
        self._copies = {copy for copy in self._copies if append(copy, _encoded(*records))}


def _encoded(*records: bytes) -> bytes:
    return b"".join(record + b"\0" for record in records)


class ChangedPaths:
    def __init__(self, log: Path) -> None:
        records: list[str] = []
        with suppress(FileNotFoundError):
            records = os.fsdecode(log.read_bytes()).split("\0")[:-1]
        self.is_recorded = bool(records)
        self._events: dict[str, list[tuple[bool, int]]] = defaultdict(list)
        """Each event says whether a change began or had ended, and the mtime at that moment."""
        was_found: dict[int, bool] = {}  # A rename keeps an mtime, so its first record tells whose it is.
        for record in filter(None, records):
            mtime, _, path = record[1:].partition(" ")
            self._events[path].append((record[0] == CHANGING, int(mtime)))
            was_found.setdefault(int(mtime), record[0] == CHANGING)
        self._own_mtimes = {mtime for mtime, is_found in was_found.items() if not is_found}
        self._folders = {folder for path in self._events for folder in path_and_parents(path)}

    def may_include(self, path: str) -> bool:
        if not self.is_recorded or path in self._folders:
            return True
        return any(f"{folder}/" in self._events for folder in path_and_parents(path))

    def may_lie_outside(self, folder: str) -> bool:
        return not self.is_recorded or any(not is_within(path, folder) for path in self._events)

    def has_other_writer(self, path: str, since: int, mtime: int) -> bool:
        """Return whether somebody else has written the file after the time `since`, given its `mtime` now."""
        events = self._events.get(path, ())
        seen = [each for begins, each in events if begins]
        if not (events and events[-1][0]):  # While the child has it open, any mtime is its own.
            seen.append(mtime)
        return any(each > since and each not in self._own_mtimes for each in seen)
