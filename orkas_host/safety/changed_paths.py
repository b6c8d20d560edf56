"""The host's side of the keeper's `ChangeLog`."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from orkas_host.base.paths import is_within, lineage

change_log = ContextVar[Path | None]("change_log", default=None)
"""The file in which the scripts of the current call are to list their changes."""


@contextmanager
def open_change_log(is_supervised: bool) -> Iterator[int]:
    """Lend a descriptor for a keeper, or 0 if there is no log to keep."""
    with ExitStack() as stack:
        descriptor = 0
        with suppress(OSError):
            if is_supervised and (path := change_log.get()):
                stack.callback(os.close, opened := os.open(path, os.O_WRONLY | os.O_APPEND))
                os.write(opened, b"\0")
                descriptor = opened
        yield descriptor


class ChangedPaths:
    def __init__(self, log: Path) -> None:
        self._paths: set[str] = set()
        with suppress(FileNotFoundError):
            self._paths = set(os.fsdecode(log.read_bytes()).split("\0")[:-1])
        self._folders = {folder for path in self._paths for folder in lineage(path)}

    def may_include(self, path: str) -> bool:
        if not self._paths or path in self._folders:
            return True
        return any(f"{folder}/" in self._paths for folder in lineage(path))

    def may_lie_outside(self, folder: str) -> bool:
        return not self._paths or any(path and not is_within(path, folder) for path in self._paths)
