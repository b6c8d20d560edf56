"""Find the lines of files whose masked text matches a regular expression."""

import errno
import os
import stat
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, islice, starmap
from typing import Literal

import regex

from orkas_host.base import documents
from orkas_host.base.decoding import is_binary, text_of
from orkas_host.base.errors import OrkasError
from orkas_host.base.excerpts import Excerpt
from orkas_host.base.masking import masked
from orkas_host.base.text import one_line, pluralize
from orkas_host.safety.key_files.workspace import current_key_files
from orkas_host.safety.sandbox.paths import PATH_ONLY, open_without_links
from orkas_host.safety.sandbox.spec import PathDescriptors
from orkas_host.tools.files.interface import GrepResult, MatchingLine
from orkas_host.tools.files.listing import files_matching, new_deadline
from orkas_host.tools.files.paths import MAX_BYTES, SandboxedPath, shown
from orkas_host.tools.files.texts import as_read

MAX_SKIPPED = 3
AROUND = 150

_DOCUMENTS = tuple(documents.READERS)
_BARRED = "since a rule keeps read_file from them"
_UNREADABLE = f"being binary, a document or over {MAX_BYTES >> 20} MiB"
_WITH_KEYS = "holding keys (to give one as the path asks the user)"

IsBarred = Callable[[str], bool]
"""The callback returns whether a rule keeps the agent from reading a file."""


def compile_pattern(pattern: str) -> regex.Pattern[str]:
    try:
        return regex.compile(pattern, regex.MULTILINE)
    except (regex.error, RecursionError, OverflowError) as error:
        raise OrkasError("bad_pattern", f"`{pattern[:200]}` is no regular expression: {error}.") from error


def search_until(deadline: float, pattern: regex.Pattern[str], text: str, at: int) -> regex.Match[str] | None:
    """Raise `TimeoutError` at the deadline. Other threads go on meanwhile."""
    return pattern.search(text, at, concurrent=True, timeout=max(deadline - time.monotonic(), 0.001))


class Grep:
    def __init__(self, target: SandboxedPath, pattern: str) -> None:
        self._target = target
        self._pattern = compile_pattern(pattern)
        self._deadline = new_deadline()
        self._left_out = defaultdict[str, list[str]](list)
        """The keys are the reasons."""
        self._has_learned_keys = False

    def run(self, glob: str, is_barred: IsBarred, limit: int) -> GrepResult:
        lines: list[MatchingLine] = []
        stopped_by: Literal["", "limit", "time"] = "time"
        with suppress(TimeoutError):
            for line in islice(self._lines_in(self._allowed_files(glob, is_barred)), limit + 1):
                lines.append(line)
            stopped_by = "limit" if len(lines) > limit else ""
        if self._has_learned_keys:  # They may be in the lines that were found before.
            lines = [replace(each, excerpt=each.excerpt.masked()) for each in lines]
        return GrepResult(lines[:limit], (*starmap(self._note, sorted(self._left_out.items())),), stopped_by)

    def _allowed_files(self, glob: str, is_barred: IsBarred) -> Iterator[str]:
        for path in files_matching(glob, self._target, self._deadline):
            if is_barred(path):
                self._left_out[_BARRED].append(path)
            else:
                yield path

    def _lines_in(self, paths: Iterable[str]) -> Iterator[MatchingLine]:
        key_files, asked_for = current_key_files.get(), self._target.real
        for path, text in _texts(paths):
            if path != asked_for and key_files.is_known(path):
                self._left_out[_WITH_KEYS].append(path)
            elif text is None:
                self._left_out[_UNREADABLE].append(path)
            elif not self._search(text, 0):
                continue
            elif path == asked_for or not key_files.examine(path):
                yield from self._matches(self._name(path), text)
            else:
                self._has_learned_keys = True
                if self._search(as_read(text), 0):  # A guess must tell nothing of its keys.
                    self._left_out[_WITH_KEYS].append(path)

    def _search(self, text: str, at: int) -> regex.Match[str] | None:
        return search_until(self._deadline, self._pattern, text, at) if at < len(text) else None

    def _matches(self, name: str, text: str) -> Iterator[MatchingLine]:
        line, counted, at = 1, 0, 0
        while match := self._search(text, at):
            found = match.start()
            line, counted = line + text.count("\n", counted, found), found
            start, end = max(text.rfind("\n", 0, found) + 1, found - AROUND), text.find("\n", found)
            at = len(text) if end < 0 else end + 1
            yield MatchingLine(f"{name}:{line}@{start}", Excerpt.of(text, start, min(at, found + AROUND)))

    def _name(self, path: str) -> str:
        return masked(shown(path, self._target.spec.workspace))

    def _note(self, why: str, paths: list[str]) -> str:
        names = [*map(self._name, paths[:MAX_SKIPPED]), *(["..."] if len(paths) > MAX_SKIPPED else [])]
        return one_line(f"[{pluralize(len(paths), 'file')} not searched, {why}: {', '.join(names)}]")


def _texts(paths: Iterable[str]) -> Iterator[tuple[str, str | None]]:
    """Yield each file's text, or None if it has none. Each folder is opened once, and no link followed."""
    for folder, files in groupby(paths, lambda path: path.rpartition("/")[0]):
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
