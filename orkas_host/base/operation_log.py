"""Records the changes that run without the user's terminal, so that the console can show how each ended."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from orkas_host.base.atomic import delete_older_than
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.locks import is_locked, locked
from orkas_host.base.masking import masked
from orkas_host.base.stored import read_stored, write_stored
from orkas_host.base.typed_json import parse_as

FORMAT = 1
KEPT_DAYS = 1

Status = Literal["running", "done", "not agreed to", "failed", "interrupted"]
Finish = Callable[[Status, Sequence[str]], None]


@dataclass(frozen=True)
class Operation:
    id: str
    title: str
    agent: str
    started_at: float
    status: Status = "running"
    lines: tuple[str, ...] = ()


class OperationLog:
    """Each operation is a file, beside a lock that its process holds while it runs."""

    def __init__(self, folders: Folders) -> None:
        self._folder = folders.operations

    @contextmanager
    def running(self, title: str, agent: str) -> Iterator[Finish]:
        """Yield a function that records the outcome. Without an outcome, it counts as interrupted."""
        operation = Operation(os.urandom(4).hex(), masked(title), agent, time.time())

        def finish(status: Status, lines: Sequence[str]) -> None:
            self._write(replace(operation, status=status, lines=tuple(map(masked, lines))))

        delete_older_than(self._folder, KEPT_DAYS)
        with locked(self._path(operation.id, "lock")):
            self._write(operation)
            yield finish

    def all(self) -> list[Operation]:
        """Return the operations, newest first."""
        found = []
        for file in self._folder.glob("*.json"):
            has_ended = not is_locked(file.with_suffix(".lock"))
            with suppress(FileNotFoundError, OrkasError):
                operation = read_stored(file, FORMAT, partial(parse_as, Operation))
                is_interrupted = has_ended and operation.status == "running"
                found.append(replace(operation, status="interrupted") if is_interrupted else operation)
        return sorted(found, key=lambda each: -each.started_at)

    def remove(self, matches: Callable[[Operation], bool]) -> None:
        for operation in (each for each in self.all() if each.status != "running" and matches(each)):
            for suffix in ("json", "lock"):
                self._path(operation.id, suffix).unlink(missing_ok=True)

    def _write(self, operation: Operation) -> None:
        with suppress(OSError):  # On a full disk, a removal must still work.
            write_stored(self._path(operation.id, "json"), FORMAT, asdict(operation))

    def _path(self, id: str, suffix: str) -> Path:
        return self._folder / f"{id}.{suffix}"
