"""Logs what a server prints besides its replies, and when it starts and stops."""

import time
from contextlib import suppress
from pathlib import Path

from orkas_host.base.diagnostics import OLD_FILES, add_to_log
from orkas_host.base.folders import Folders
from orkas_host.base.masking import MaskedStream, masked

MAX_LINE = 1 << 16
LAST_OUTPUT_CHARACTERS = 1500


class ServerLog:
    def __init__(self, folders: Folders, id: str) -> None:
        self._folders = folders
        self._path = log_files(folders, id)[-1]
        self._stderr = MaskedStream()
        self._unfinished = b""
        self._lines: list[str] = []
        self._last = ""
        self._is_closed = False

    @property
    def last_output(self) -> str:
        return "\n".join([self._last, *self._lines])[-LAST_OUTPUT_CHARACTERS:].strip()

    def add_stderr(self, data: bytes) -> None:
        """Log the whole lines of the server's stderr. Empty `data` marks its end."""
        text = self._unfinished + self._stderr.feed(data)
        cut = text.rfind(b"\n") + 1 if data and len(text) < MAX_LINE + len(data) else len(text)
        self._unfinished = text[cut:]
        if cut:
            self._add(text[:cut].decode(errors="replace").removesuffix("\n"))

    def add_output(self, line: str) -> None:
        self._add(masked(line)[:MAX_LINE])

    def add_event(self, event: str) -> None:
        self._flush()
        self._write(f"[orkas {time.strftime('%F %T')}] {masked(event)}")

    def close(self) -> None:
        """Write no more, since the connector has been removed with its log."""
        self._is_closed = True

    def _write(self, lines: str) -> None:
        if not self._is_closed:
            add_to_log(self._folders, self._path, lines)

    def _add(self, lines: str) -> None:
        import asyncio  # Slow to import.

        if not self._lines:  # One write serves for a burst.
            asyncio.get_running_loop().call_soon(self._flush)
        self._lines.append(lines)

    def _flush(self) -> None:
        if self._lines:
            self._write("\n".join(self._lines))
            self._last, self._lines = self.last_output, []


def log_files(folders: Folders, id: str) -> list[Path]:
    """Return the connector's log files, oldest first."""
    suffixes = [*(f".{age}" for age in range(OLD_FILES, 0, -1)), ""]
    return [folders.logs / "connectors" / f"{id}.log{suffix}" for suffix in suffixes]


def last_lines(folders: Folders, id: str, count: int) -> list[str]:
    lines = []
    for file in log_files(folders, id):
        with suppress(FileNotFoundError):
            lines += masked(file.read_text(encoding="utf-8", errors="replace")).splitlines()
    return lines[-count:]
