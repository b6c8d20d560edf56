"""The tools `stat_file`, `search_files` and `grep_files`."""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import filterfalse, groupby, islice

import regex
from anyio.to_thread import run_sync

from orkas_host.base import documents
from orkas_host.base.decoding import is_binary, text_of
from orkas_host.base.errors import OrkasError
from orkas_host.base.globs import matcher, rooted
from orkas_host.base.text import one_line, pluralize
from orkas_host.engine.tools import Plan, ToolResult
from orkas_host.safety.gitignore import FolderEntry, IgnoreRules
from orkas_host.safety.key_files.workspace import current_key_files
from orkas_host.safety.sandbox.paths import PATH_ONLY, open_without_links
from orkas_host.safety.sandbox.spec import PathDescriptors, SandboxSpec
from orkas_host.tools.agent_sandbox import AgentSandbox
from orkas_host.tools.files.key_files import permissions_to_open
from orkas_host.tools.files.paths import MAX_BYTES, SandboxedPath, shown
from orkas_host.tools.files.texts import as_read
from orkas_host.tools.files.walking import entries_in, files_in

MAX_FILES = 500
MAX_MATCHES = 200
MAX_SKIPPED = 3
AROUND = 150
SECONDS = 30

_DOCUMENTS = tuple(documents.READERS)

IsBarred = Callable[[str], bool]
"""The callback returns whether a rule keeps the agent from reading a file."""


class FileSearchTools:
    def __init__(self, sandbox: AgentSandbox, read_filter: Callable[[SandboxSpec], IsBarred]) -> None:
        self._sandbox = sandbox
        self._read_filter = read_filter

    async def plan_stat(self, path: str) -> Plan:
        return await self._plan(path, _stat)

    async def plan_search(self, pattern: str, path: str = ".") -> Plan:
        path, pattern = rooted(path, pattern)
        return await self._plan(path, partial(_search, pattern))

    async def plan_grep(self, pattern: str, path: str = ".", glob: str = "*") -> Plan:
        path, glob = rooted(path, glob)
        return await self._plan(path, partial(_grep, pattern, glob, self._read_filter), opens=True)

    async def _plan(self, path: str, look: Callable[[SandboxedPath], str], *, opens: bool = False) -> Plan:
        target = SandboxedPath.of(path, await run_sync(self._sandbox.build))

        def looked() -> ToolResult:
            if not os.path.exists(target.real):
                return ToolResult(f"There is no {target.typed}.", is_error=True)
            return ToolResult(look(target))

        needs = await run_sync(permissions_to_open, target) if opens else ()
        resolved = {"path": target.resolved}
        return Plan(lambda _progress: run_sync(looked, abandon_on_cancel=True), resolved, needs)


def _stat(target: SandboxedPath) -> str:
    status, spec = os.lstat(target.real), target.spec
    is_folder, ignored = stat.S_ISDIR(status.st_mode), IgnoreRules.above(target.real, spec.home)
    is_ignored = ignored.ignores(FolderEntry(target.real, is_folder))
    changed = time.strftime("%Y-%m-%d %H:%M:%S %z", time.localtime(status.st_mtime))
    size = "a folder" if is_folder else f"{status.st_size:,} bytes"
    text = f"{target.shown}: {size}, {stat.filemode(status.st_mode)}, changed {changed}"
    if is_ignored:
        text += ", ignored by git"
    if not is_folder:
        return text
    inherited = IgnoreRules() if is_ignored else ignored
    entries = entries_in(target.real, spec.rules, inherited.inside(target.real))
    names = (os.path.basename(entry.path) + ("/" if entry.is_folder else "") for entry in entries)
    return f"{text}\n{_listed(names, MAX_FILES, '(No entries.)')}"


def _search(pattern: str, target: SandboxedPath) -> str:
    files = _files(pattern, target, time.monotonic() + SECONDS)
    return _listed((shown(file, target.spec.workspace) for file in files), MAX_FILES, "No files match.")


def _grep(
    pattern: str, glob: str, read_filter: Callable[[SandboxSpec], IsBarred], target: SandboxedPath
) -> str:
    try:
        compiled = regex.compile(pattern, regex.MULTILINE)
    except (regex.error, RecursionError, OverflowError) as error:
        raise OrkasError("bad_pattern", f"`{pattern[:200]}` is no regular expression: {error}.") from error
    deadline, key_files = time.monotonic() + SECONDS, current_key_files.get()
    unreadable, with_keys, name = list[str](), list[str](), partial(shown, workspace=target.spec.workspace)
    is_barred = read_filter(target.spec)

    def lines() -> Iterator[str]:
        for path, text in _texts(_files(glob, target, deadline), is_barred):
            if path != target.real and key_files.is_known(path):
                with_keys.append(name(path))
            elif text is None:
                unreadable.append(name(path))
            elif not any(_matches(compiled, text, deadline)):
                continue
            elif path == target.real or not key_files.examine(path):
                yield from (f"{name(path)}:{each}" for each in _matches(compiled, text, deadline))
            elif any(_matches(compiled, as_read(text), deadline)):  # A guess must tell nothing of its keys.
                with_keys.append(name(path))

    found = _listed(lines(), MAX_MATCHES, "No lines match.")
    notes = _not_searched(unreadable, f"being binary, a document or over {MAX_BYTES >> 20} MiB")
    notes += _not_searched(with_keys, "holding keys (to give one as the path asks the user)")
    return "\n".join([found, *notes])


def _not_searched(files: list[str], why: str) -> list[str]:
    names = files if len(files) <= MAX_SKIPPED else [*files[:MAX_SKIPPED], "..."]
    text = f"[{pluralize(len(files), 'file')} not searched, {why}: {', '.join(names)}]"
    return [one_line(text)] if files else []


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


def _matches(pattern: regex.Pattern[str], text: str, deadline: float) -> Iterator[str]:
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


def _files(glob: str, target: SandboxedPath, deadline: float) -> Iterator[str]:
    if not os.path.isdir(target.real):
        yield target.real
        return
    matches = matcher(glob)
    for path in files_in(target.real, target.spec.rules, target.spec.home):
        if time.monotonic() > deadline:
            raise TimeoutError
        if matches(path[len(target.real) :].lstrip("/")):
            yield path


def _listed(lines: Iterator[str], most: int, otherwise: str) -> str:
    found: list[str] = []
    with suppress(TimeoutError):
        for line in islice(lines, most + 1):
            found.append(one_line(line))
        more = [f"[There are more than these {most}. Narrow the search.]"] if len(found) > most else []
        return "\n".join([*found[:most], *more]) or otherwise
    return "\n".join([*found, f"[The search was stopped after {SECONDS} seconds. Narrow it.]"])
