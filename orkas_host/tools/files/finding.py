"""`stat_file`, `search_files` and `grep_files`."""

import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

import regex
from anyio.to_thread import run_sync
from pathspec import GitIgnoreSpec

from orkas_host.base.errors import OrkasError
from orkas_host.base.text import one_line
from orkas_host.engine.tools import Plan, ToolResult
from orkas_host.tools.files.places import MAX_BYTES, Place, shown, text_in
from orkas_host.tools.files.reading import as_read
from orkas_host.tools.files.walking import Entry, Ignoring, entries_in, files_in
from orkas_host.tools.workplace import Workplace

MAX_FILES = 500
MAX_MATCHES = 200
MAX_GLOBS = 100
AROUND = 150
SECONDS = 30

IsBarred = Callable[[Place], bool]
"""Whether a rule keeps the agent from reading it."""


class Finder:
    def __init__(self, workplace: Workplace, barring: Callable[[], IsBarred]) -> None:
        self._workplace = workplace
        self._barring = barring

    async def plan_stat(self, path: str) -> Plan:
        return await self._plan(path, _stat)

    async def plan_search(self, pattern: str, path: str = ".") -> Plan:
        if os.path.isabs(pattern) or pattern.startswith(("~/", "../")):
            fixed = regex.split(r"[*?\[{]", pattern)[0].rpartition("/")[0]
            path, pattern = os.path.join(path, fixed or "/"), pattern[len(fixed) :]
        return await self._plan(path, partial(_search, pattern))

    async def plan_grep(self, pattern: str, path: str = ".", glob: str = "*") -> Plan:
        return await self._plan(path, lambda place: _grep(pattern, glob, self._barring(), place))

    async def _plan(self, path: str, look: Callable[[Place], str]) -> Plan:
        place = Place.of(path, await run_sync(self._workplace.fit_out), self._workplace.run)

        def looked() -> ToolResult:
            if not os.path.exists(place.real):
                return ToolResult(f"There is no {place.typed}.", is_error=True)
            return ToolResult(look(place))

        return Plan(lambda _tell: run_sync(looked, abandon_on_cancel=True), {"path": place.meaning})


def _stat(place: Place) -> str:
    status, cell = os.lstat(place.real), place.fitted.cell
    is_folder, ignoring = stat.S_ISDIR(status.st_mode), Ignoring.above(place.real, cell.home)
    is_ignored = ignoring.ignores(Entry(place.real, is_folder))
    changed = time.strftime("%Y-%m-%d %H:%M:%S %z", time.localtime(status.st_mtime))
    size = "a folder" if is_folder else f"{status.st_size:,} bytes"
    said = f"{place.shown}: {size}, {stat.filemode(status.st_mode)}, changed {changed}"
    said += ", ignored by git" * is_ignored
    if not is_folder:
        return said
    entries = entries_in(
        place.real, cell.sandbox, (Ignoring() if is_ignored else ignoring).inside(place.real)
    )
    names = (os.path.basename(each.path) + "/" * each.is_folder for each in entries)
    return f"{said}\n{_listed(names, MAX_FILES, '(No entries.)')}"


def _search(pattern: str, place: Place) -> str:
    paths = (
        shown(each, place.fitted.cell.workspace)
        for each in _files(pattern, place, time.monotonic() + SECONDS)
    )
    return _listed(paths, MAX_FILES, "No files match.")


def _grep(pattern: str, glob: str, is_barred: IsBarred, place: Place) -> str:
    try:
        compiled = regex.compile(pattern, regex.MULTILINE)
    except (regex.error, RecursionError, OverflowError) as error:
        raise OrkasError("bad_pattern", f"That is no regular expression: {error}.") from error
    deadline = time.monotonic() + SECONDS

    def lines() -> Iterator[str]:
        for path in _files(glob, place, deadline):
            file = replace(place, real=path, typed=path)
            if not is_barred(file):
                yield from (f"{file.shown}:{each}" for each in _matches(compiled, file, deadline))

    return _listed(lines(), MAX_MATCHES, "No lines match.")


def _matches(pattern: regex.Pattern[str], file: Place, deadline: float) -> Iterator[str]:
    try:
        text = as_read(text_in(file.read(), file.typed))
    except (OrkasError, OSError) as error:
        if getattr(error, "code", None) == "too_big":
            yield f" not searched, since it has over {MAX_BYTES >> 20} MiB"
        return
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


def _files(glob: str, place: Place, deadline: float) -> Iterator[str]:
    if not os.path.isdir(place.real):
        yield place.real
        return
    try:
        globs = islice(_without_braces(regex.sub(r"^\./", "/", glob)), MAX_GLOBS)
        spec = GitIgnoreSpec.from_lines(globs)
    except (ValueError, RecursionError) as error:
        raise OrkasError("bad_pattern", f"That is no glob: {error}.") from error
    for path in files_in(place.real, place.fitted.cell.sandbox, place.fitted.cell.home):
        if time.monotonic() > deadline:
            raise TimeoutError
        if spec.match_file(path[len(place.real) :]):
            yield path


def _without_braces(glob: str) -> Iterator[str]:
    if not (found := regex.search(r"\{([^{}]*,[^{}]*)\}", glob)):
        yield glob
        return
    for choice in found[1].split(","):
        yield from _without_braces(glob[: found.start()] + choice + glob[found.end() :])


def _listed(lines: Iterator[str], most: int, otherwise: str) -> str:
    found: list[str] = []
    with suppress(TimeoutError):
        for line in islice(lines, most + 1):
            found.append(one_line(line))
        more = [f"[There are more than these {most}. Narrow the search.]"] * (len(found) > most)
        return "\n".join([*found[:most], *more]) or otherwise
    return "\n".join([*found, f"[The search was stopped after {SECONDS} seconds. Narrow it.]"])
