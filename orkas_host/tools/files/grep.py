"""Find the files whose masked text matches a regular expression, and the lines that do."""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import filterfalse, groupby, islice
from typing import Literal

import regex

from orkas_host.base import documents
from orkas_host.base.decoding import is_binary, text_of
from orkas_host.base.errors import OrkasError
from orkas_host.base.masking import masked
from orkas_host.base.text import one_line, pluralize
from orkas_host.safety.key_files.workspace import current_key_files
from orkas_host.safety.sandbox.paths import PATH_ONLY, open_without_links
from orkas_host.safety.sandbox.spec import PathDescriptors
from orkas_host.tools.files.interface import MatchingFiles, NamedText
from orkas_host.tools.files.listing import files_matching, new_deadline
from orkas_host.tools.files.paths import MAX_BYTES, SandboxedPath, shown
from orkas_host.tools.files.texts import as_read

MAX_MATCHES = 200
MAX_SKIPPED = 3
AROUND = 150
BATCH_CHARACTERS = 1 << 20

_DOCUMENTS = tuple(documents.READERS)

IsBarred = Callable[[str], bool]
"""The callback returns whether a rule keeps the agent from reading a file."""


def compiled(pattern: str) -> regex.Pattern[str]:
    try:
        return regex.compile(pattern, regex.MULTILINE)
    except (regex.error, RecursionError, OverflowError) as error:
        raise OrkasError("bad_pattern", f"`{pattern[:200]}` is no regular expression: {error}.") from error


def matching_files(
    target: SandboxedPath, pattern: str, glob: str, is_barred: IsBarred
) -> Iterator[MatchingFiles]:
    """Yield batches until they have more matches than are shown."""
    search, texts, size, matches = _Search(target, pattern), list[NamedText](), 0, 0
    stopped_by: Literal["", "matches", "time"] = ""
    try:
        for name, text, count in search.hits(glob, is_barred):
            texts.append(NamedText(name, text))
            size, matches = size + len(text), matches + count
            if matches > MAX_MATCHES:
                stopped_by = "matches"
                break
            if size > BATCH_CHARACTERS:
                yield MatchingFiles(texts)
                texts, size = [], 0
    except TimeoutError:
        stopped_by = "time"
    yield MatchingFiles(texts, search.notes(), stopped_by)


def matching_lines(pattern: regex.Pattern[str], text: str, deadline: float) -> Iterator[str]:
    line, counted, at = 1, 0, 0
    while at < len(text):
        match = pattern.search(text, at, concurrent=True, timeout=max(deadline - time.monotonic(), 0.001))
        if match is None:
            return
        found = match.start()
        line, counted = line + text.count("\n", counted, found), found
        start, end = max(text.rfind("\n", 0, found) + 1, found - AROUND), text.find("\n", found)
        at = len(text) if end < 0 else end + 1
        yield f"{line}@{start}: {text[start : min(at, found + AROUND)].rstrip()}"


class _Search:
    def __init__(self, target: SandboxedPath, pattern: str) -> None:
        self._target = target
        self._pattern = compiled(pattern)
        self._deadline = new_deadline()
        self._unreadable: list[str] = []
        self._with_keys: list[str] = []

    def hits(self, glob: str, is_barred: IsBarred) -> Iterator[tuple[str, str, int]]:
        """Yield the name, the text and the number of matching lines of each file that has some."""
        key_files, asked_for = current_key_files.get(), self._target.real
        for path, text in _texts(files_matching(glob, self._target, self._deadline), is_barred):
            if path != asked_for and key_files.is_known(path):
                self._with_keys.append(path)
            elif text is None:
                self._unreadable.append(path)
            elif not (count := self._count(text)):
                continue
            elif path == asked_for or not key_files.examine(path):
                yield self._name(path), text, count
            elif self._count(as_read(text)):  # A guess must tell nothing of its keys.
                self._with_keys.append(path)

    def notes(self) -> tuple[str, ...]:
        return (
            *self._not_searched(self._unreadable, f"being binary, a document or over {MAX_BYTES >> 20} MiB"),
            *self._not_searched(self._with_keys, "holding keys (to give one as the path asks the user)"),
        )

    def _count(self, text: str) -> int:
        return len([*islice(matching_lines(self._pattern, text, self._deadline), MAX_MATCHES + 1)])

    def _name(self, path: str) -> str:
        return masked(shown(path, self._target.spec.workspace))

    def _not_searched(self, paths: list[str], why: str) -> list[str]:
        names = [*map(self._name, paths[:MAX_SKIPPED]), *(["..."] if len(paths) > MAX_SKIPPED else [])]
        text = f"[{pluralize(len(paths), 'file')} not searched, {why}: {', '.join(names)}]"
        return [one_line(text)] if paths else []


def _texts(paths: Iterable[str], is_barred: IsBarred) -> Iterator[tuple[str, str | None]]:
    """Yield each file's text, or None if it has none. Each folder is opened once, and no link followed."""
    for folder, files in groupby(filterfalse(is_barred, paths), lambda path: path.rpartition("/")[0]):
        with suppress(PermissionError, FileNotFoundError), PathDescriptors() as descriptors:
            handle = descriptors.keep(open_without_links(folder or "/", PATH_ONLY | os.O_DIRECTORY))
            for path in files:
                try:
                    yield path, _text_of(handle, path[len(folder) + 1 :])
                except OSError as error:
                    yield from () if error.errno == errno.ELOOP else [(path, None)]


def _text_of(folder: int, name: str) -> str | None:
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        status = os.fstat(descriptor)
        is_plain = stat.S_ISREG(status.st_mode) and not name.lower().endswith(_DOCUMENTS)
        data = os.read(descriptor, status.st_size) if is_plain and status.st_size <= MAX_BYTES else None
    finally:
        os.close(descriptor)
    return None if data is None or is_binary(data) else as_read(text_of(data))
