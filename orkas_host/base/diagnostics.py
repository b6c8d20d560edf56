"""Logs for finding out what went wrong, one per role. They never hold a call's arguments or output."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

from orkas_host.base.folders import Folders, private
from orkas_host.base.locks import locked
from orkas_host.base.text import inert

MAX_BYTES = 1 << 20
OLD_FILES = 2

Role = Literal["client", "service", "tools", "permissions"]


def note(folders: Folders, role: Role, text: str) -> None:
    """Many processes write these, which `logging` cannot rotate. A log that fails must fail nothing else."""
    line = inert(text).replace("\n", "\n    ")
    with suppress(OSError):
        path = private(folders.logs) / f"{role}.log"
        if append(path, f"{time.strftime('%Y-%m-%dT%H:%M:%S%z')} [{os.getpid()}] {line}") > MAX_BYTES:
            with locked(folders.locks / "logs"):
                _rotate(path)


def append(path: Path, line: str) -> int:
    """Add a whole line to an owner-only file, in one write. Returns the file's new size."""
    with open(path, "a+b", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        size = file.tell()
        is_torn = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
        data = b"\n" * is_torn + line.encode() + b"\n"
        while data:  # A full disk first shows as a short write.
            data = data[file.write(data) :]
        return file.tell()


def _rotate(path: Path) -> None:
    if path.stat().st_size <= MAX_BYTES:  # Another process has done it.
        return
    names = [path, *(path.with_name(f"{path.name}.{age}") for age in range(1, OLD_FILES + 1))]
    for age in reversed(range(OLD_FILES)):
        with suppress(FileNotFoundError):
            names[age].replace(names[age + 1])
