"""Write the diagnostic logs, one per role. They never hold a call's arguments or output."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.base.locks import locked
from orkas_host.base.masking import masked
from orkas_host.base.text import escape_controls

MAX_BYTES = 1 << 20
OLD_FILES = 2

Role = Literal["client", "service", "tools", "permissions"]


def write_diagnostic(folders: Folders, role: Role, text: str) -> None:
    line = escape_controls(masked(text)).replace("\n", "\n    ")
    stamped = f"{time.strftime('%Y-%m-%dT%H:%M:%S%z')} [{os.getpid()}] {line}"
    add_to_log(folders, folders.logs / f"{role}.log", stamped)


def add_to_log(folders: Folders, path: Path, lines: str) -> None:
    """Append to a log and rotate it, which `logging` cannot do for many processes. Errors are ignored."""
    with suppress(OSError):
        if append_line(path, lines) > MAX_BYTES:
            with locked(folders.locks / "logs"):
                _rotate(path)


def append_line(path: Path, line: str) -> int:
    """Add a whole line to an owner-only file, in one write. Return the file's new size."""
    file = _open_to_append(path)
    try:
        size = os.lseek(file, 0, os.SEEK_END)
        ends_mid_line = size > 0 and os.pread(file, 1, size - 1) != b"\n"
        rest = data = (b"\n" if ends_mid_line else b"") + line.encode(errors="backslashreplace") + b"\n"
        while rest:  # A full disk first shows as a short write.
            rest = rest[os.write(file, rest) :]
        return size + len(data)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        os.close(file)


def _open_to_append(path: Path) -> int:
    flags = os.O_RDWR | os.O_APPEND | os.O_CREAT
    try:
        return os.open(path, flags, 0o600)
    except FileNotFoundError:
        return os.open(ensure_private_folder(path.parent) / path.name, flags, 0o600)


def _rotate(path: Path) -> None:
    if path.stat().st_size <= MAX_BYTES:  # Another process has done it.
        return
    names = [path, *(path.with_name(f"{path.name}.{age}") for age in range(1, OLD_FILES + 1))]
    for age in reversed(range(OLD_FILES)):
        with suppress(FileNotFoundError):
            names[age].replace(names[age + 1])
