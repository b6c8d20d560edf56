"""A script's streams: short ones stay in memory, and long ones are saved, within a bound."""

import fcntl
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import IO

from orkas_host.base.excerpts import Excerpt, join_masked
from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.base.locks import is_locked
from orkas_host.base.masking import MaskedStream, unfinished_line
from orkas_host.base.secret_table import CUT_MARGIN
from orkas_host.base.settings import OUTPUT_LIMIT
from orkas_host.safety.process.keeper.limits import free_and_reserve

PREVIEW_BYTES = 8_000
"""This much is shown from each end of a long stream."""
PREVIEW_LINES = 450
"""Both ends of both streams must fit on one page."""
MAX_STREAM_BYTES = 256 << 20

_KEPT_BYTES = PREVIEW_BYTES + 8 * CUT_MARGIN
"""This holds each end with its margin, although colours and wide characters take more bytes."""
_COLOURS = re.compile(rb"\x1b\[[0-9;]*m")


def without_colours(data: bytes) -> str:
    return _COLOURS.sub(b"", data).decode(errors="replace")


def _preview_length(text: str) -> int:
    """Return how much of a text's start is shown. A last line that was cut is left out, unless it is long."""
    end = text.rfind("\n", len(text) // 2)
    lines = (text if end < 0 else text[:end]).split("\n")
    return len("\n".join(lines[:PREVIEW_LINES]))


class SavedOutputs:
    """The folder with the saved outputs of one conversation, or of all external agents."""

    def __init__(self, folders: Folders, folder: Path) -> None:
        self.folder = folder
        self._folders = folders

    def make_room(self) -> int:
        """Delete the oldest until one more stream fits within the setting. Return how long that may be."""
        limit = OUTPUT_LIMIT.read(self._folders) << 20
        longest = min(MAX_STREAM_BYTES, limit // 2)
        with os.scandir(ensure_private_folder(self.folder)) as entries, suppress(FileNotFoundError):
            files = [(each.stat(), each.path) for each in entries if each.is_file()]
            excess = sum(status.st_size for status, _ in files) + longest - limit
            for status, path in sorted(files, key=lambda each: each[0].st_mtime):
                if excess > 0 and not is_locked(Path(path)):
                    os.unlink(path)
                    excess -= status.st_size
        return longest


class Output:
    """One stream of a child, which stays in memory while it is short enough to show whole."""

    def __init__(self, outputs: SavedOutputs, name: str) -> None:
        self.name = name
        self.size = 0
        self.saved: Path | None = None
        self.overflow: str | None = None
        """This says why the stream can take no more."""
        self._outputs = outputs
        self._longest = MAX_STREAM_BYTES
        self._file: IO[bytes] | None = None
        self._head = self._tail = b""
        self._masked = MaskedStream(unfinished_line)

    def add(self, data: bytes) -> None:
        if self.overflow or not (data := self._masked.feed(data)):
            return
        self.size += len(data)
        if self._file or self.size > 2 * PREVIEW_BYTES:
            self._save(data if self._file else self._head + data)
        self._head += data[: _KEPT_BYTES - len(self._head)]
        self._tail = (self._tail + data)[-_KEPT_BYTES:]

    def close(self) -> None:
        if not (self._file and self._file.closed):
            self.add(b"")
        if self._file:
            self._file.close()

    def preview(self) -> str:
        return join_masked(self.excerpts())

    def excerpts(self) -> list[Excerpt]:
        if self.size <= 2 * PREVIEW_BYTES:
            return [Excerpt(without_colours(self._head))]
        head, tail = map(without_colours, (self._head, self._tail))
        stop = _preview_length(without_colours(self._head[:PREVIEW_BYTES]))
        reversed_tail = without_colours(self._tail[-PREVIEW_BYTES:])[::-1]
        start = len(tail) - _preview_length(reversed_tail)
        saved = f"all {self.size:,} bytes are saved in {self.saved}"
        gap = f"[... {saved if self.saved else 'this part is not saved'} ...]"
        return [Excerpt.of(head, 0, stop), Excerpt(gap), Excerpt.of(tail, start, len(tail))]

    def _save(self, data: bytes) -> None:
        free, reserve = free_and_reserve(str(ensure_private_folder(self._outputs.folder)))
        if free - len(data) < reserve < self.size or free < 2 * len(data):
            self._discard()
            return
        self._file = self._file or self._open()
        self._file.write(data)
        if self.size > self._longest:
            setting = f" (half of the setting {OUTPUT_LIMIT.key})" if self._longest < MAX_STREAM_BYTES else ""
            self.overflow = f"it printed over {self._longest / (1 << 20):g} MiB{setting}"

    def _discard(self) -> None:
        self.overflow = f"its output was filling the disk of {self._outputs.folder}"
        if self.saved:
            self.saved.unlink(missing_ok=True)
            self.saved = None

    def _open(self, path: Path | None = None) -> IO[bytes]:
        self._longest = self._outputs.make_room()
        self.saved = path or self._outputs.folder / f"{self.name}-{os.urandom(4).hex()}.txt"
        descriptor = os.open(self.saved, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        fcntl.flock(descriptor, fcntl.LOCK_EX)  # It is not deleted while it is being written.
        return open(descriptor, "wb", buffering=0)


class UnmaskedOutput(Output):
    """A stream for the host itself to parse. Masking a secret such as `true` would break its JSON."""

    data = b""

    def add(self, data: bytes) -> None:
        self.data += data


class JobLog(Output):
    """A stream that can be read in its file while it is being written."""

    def __init__(self, outputs: SavedOutputs, path: Path) -> None:
        super().__init__(outputs, "output")
        self._file = self._open(path)

    def second_stream(self) -> Output:
        return _SecondStream(self._outputs, self)


class _SecondStream(Output):
    """A second stream for a log. It is masked by itself, since the first could cut a secret in two."""

    def __init__(self, outputs: SavedOutputs, log: JobLog) -> None:
        super().__init__(outputs, "stderr")
        self._log = log

    def add(self, data: bytes) -> None:
        if data := self._masked.feed(data):
            self._log.add(data)
        self.overflow = self._log.overflow
