"""Read and write a conversation's log, a line of JSON per event. One process writes it, and any may read."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from itertools import takewhile
from pathlib import Path
from typing import Any, get_args

from orkas_host.base.errors import OrkasError
from orkas_host.base.typed_json import parse_as
from orkas_host.engine.events import Asked, Event, Finished, Logged, Moved, Opened, Running, Told, Undone

FORMAT = 1

_EVENT_TYPES: dict[str, type[Event]] = {kind.type: kind for kind in get_args(Event)}


def event_to_fields(event: Event) -> dict[str, Any]:
    return {"type": event.type, **asdict(event)}


def event_from_fields(fields: dict[str, Any]) -> Event:
    values = {name: value for name, value in fields.items() if name not in ("type", "at", "format")}
    return parse_as(_EVENT_TYPES[fields["type"]], values)


def encode_event(event: Logged) -> bytes:
    stamps = {"at": round(time.time(), 3)} | ({"format": FORMAT} if isinstance(event, Opened) else {})
    return json.dumps({"type": event.type, **vars(event), **stamps}, default=vars).encode() + b"\n"


def read_log(path: Path) -> Iterator[Logged]:
    return LogReader(path).read()


class LogReader:
    """Each read goes on where the last one has ended."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines = self._bytes = 0

    def read(self) -> Iterator[Logged]:
        return (event for event, _ in self.read_timed())

    def read_timed(self) -> Iterator[tuple[Logged, float]]:
        """Yield each event with its time. An unfinished last line, as after a crash, is left out."""
        with self._path.open("rb") as lines:
            lines.seek(self._bytes)
            for line in takewhile(lambda each: each.endswith(b"\n"), lines):
                parsed = parse_line(line, self._path, f"line {self._lines + 1}")
                self._lines, self._bytes = self._lines + 1, self._bytes + len(line)
                yield parsed


def parse_line(line: bytes, path: Path, where: str) -> tuple[Logged, float]:
    try:
        if (fields := json.loads(line)).get("format", FORMAT) > FORMAT:
            raise OrkasError("newer_format", f"{path} was written by a newer orkas-host. Upgrade to read it.")
        if not isinstance(event := event_from_fields(fields), Logged):
            raise ValueError(event.type)
        return event, float(fields.get("at", 0))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        message = f"{path} is damaged at {where}. Repair it, or delete that line and all after it."
        raise OrkasError("damaged_state", message) from error


class LogWriter:
    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_RDWR | os.O_APPEND)
        try:
            _lock(self._file, path)
            with path.open("rb") as lines:
                self._size = sum(len(line) for line in lines if line.endswith(b"\n"))
            if self._size < os.fstat(self._file).st_size:
                os.ftruncate(self._file, self._size)
        except BaseException:
            self.close()
            raise

    def append(self, event: Logged) -> None:
        rest = line = encode_event(event)
        try:
            while rest:  # A full disk first shows as a short write.
                rest = rest[os.write(self._file, rest) :]
            if _needs_fsync(event):
                os.fsync(self._file)
        except OSError:
            with suppress(OSError):
                os.ftruncate(self._file, self._size)
            raise
        self._size += len(line)

    def close(self) -> None:
        os.close(self._file)


def _lock(file: int, path: Path) -> None:
    for _ in range(50):  # A process that lists the conversations holds the lock for a moment.
        with suppress(BlockingIOError):
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.001)
    message = f"Another process has the conversation {path.parent.name} open. Try again once it has finished."
    raise OrkasError("conversation_busy", message)


def _needs_fsync(event: Logged) -> bool:
    starts_a_change = isinstance(event, Running) and not event.read_only
    return starts_a_change or isinstance(event, Told | Asked | Finished | Moved | Undone)
