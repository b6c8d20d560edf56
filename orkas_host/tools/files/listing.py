"""Describe a file or a folder, and list the files that match a glob."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from orkas_host.base.globs import matcher
from orkas_host.base.text import one_line
from orkas_host.safety.gitignore import FolderEntry, IgnoreRules
from orkas_host.tools.files.paths import SandboxedPath, shown
from orkas_host.tools.files.walking import entries_in, files_in

MAX_FILES = 500
SECONDS = 30


def new_deadline() -> float:
    return time.monotonic() + SECONDS


def time_note() -> str:
    return f"[The search was stopped after {SECONDS} seconds. Narrow it.]"


def more_note(most: int) -> str:
    return f"[There are more than these {most}. Narrow the search.]"


def describe(target: SandboxedPath) -> str:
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
    return f"{text}\n{_listed(names, '(No entries.)')}"


def search(target: SandboxedPath, glob: str) -> str:
    files = files_matching(glob, target, new_deadline())
    return _listed((shown(file, target.spec.workspace) for file in files), "No files match.")


def files_matching(glob: str, target: SandboxedPath, deadline: float) -> Iterator[str]:
    if not os.path.isdir(target.real):
        yield target.real
        return
    matches = matcher(glob)
    for path in files_in(target.real, target.spec.rules, target.spec.home):
        if time.monotonic() > deadline:
            raise TimeoutError
        if matches(path[len(target.real) :].lstrip("/")):
            yield path


def _listed(names: Iterator[str], otherwise: str) -> str:
    found: list[str] = []
    with suppress(TimeoutError):
        for name in islice(names, MAX_FILES + 1):
            found.append(one_line(name))
        more = [more_note(MAX_FILES)] if len(found) > MAX_FILES else []
        return "\n".join([*found[:MAX_FILES], *more]) or otherwise
    return "\n".join([*found, time_note()])
