"""Reading a script's output for signs of what it could not reach."""

import glob
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from orkas_host.base.paths import path_and_parents, resolve_links
from orkas_host.base.text import escape_controls
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.sandbox.toolchains import programs

MAX_LINES = 20
MAX_ARGUMENTS = 100
MAX_PATH = 1024

_CANNOT_WRITE = r"read-only file system|erofs|resource busy|cannot create|unable to create|could not write"
REFUSED = rf"{_CANNOT_WRITE}|permission denied|not permitted|eacces|eperm"
_MISSING = (
    r"no such file|enoent|not found|not exist|(cannot|can't|could not|unable to) (open|find|read|access)"
)
OFFLINE = (
    r"network is unreachable|enetunreach|name resolution|resolve host|getaddrinfo|enotfound|eai_again"
    r"|name or service not known|connection refused|econnrefused|(failed to|couldn't) connect to"
    r"|fetch failed|unknownhost|nodename nor servname|max retries exceeded"
)
NO_SOCKETS = r"address family not supported|eafnosupport"
NO_REPO = r"not (in |inside )?(of )?a git (repo|work)"

_QUOTED = re.compile("(?<![a-z])['\"\u2018`]([^'\"\u2019`]+)['\"\u2019`]")
_PATH = re.compile(r"(?:^|(?<=[\s=(]))(?:\.\.?|~)?/[^\s'\",;)]*")
_MODULE = re.compile(r"(?:No module named|Cannot find (?:module|package)) '([\w@][\w/-]{0,100})")

Complaint = Literal["cannot write", "refused", "missing"]


class FailedPath(NamedTuple):
    real: str
    complaint: Complaint
    is_surely_a_path: bool = True


@dataclass(frozen=True)
class CompletedCommand:
    status: int
    arguments: Sequence[str]
    stdout: str
    stderr: str
    refusals: Sequence[tuple[str, str]] = ()
    """Each entry is a guarded path that the command tried to change, and why it is guarded."""

    @property
    def output(self) -> str:
        return f"{self.stdout}\n{self.stderr}"


class FailureDiagnosis:
    def __init__(self, completed: CompletedCommand, run: Run) -> None:
        """Read the stderr even after a success, since a script may report an error and exit with 0."""
        self._completed = completed
        self._run = run
        self._output = escape_controls(completed.output if completed.status else completed.stderr)

    def mentions(self, pattern: str) -> bool:
        return _matches(pattern, self._output)

    def suspects(self) -> Iterator[FailedPath]:
        """Yield the files that the command may have failed on, likeliest first."""
        lines = [line for line in self._output.splitlines() if _matches(f"{REFUSED}|{_MISSING}", line)]
        for line in (whole[-MAX_PATH:] for whole in lines[::-1][:MAX_LINES]):
            complaint: Complaint = "refused" if _matches(REFUSED, line) else "missing"
            complaint = "cannot write" if _matches(_CANNOT_WRITE, line) else complaint
            for name in self._names_in(line):
                yield FailedPath(self._real(name), complaint, "/" in name)
        for module in _MODULE.findall(self._output)[-1:]:
            for folder in folders_with_module(module, self._run):
                yield FailedPath(resolve_links(folder)[0], "missing")
        for value in self._argument_values() if self._completed.status else ():
            yield FailedPath(self._real(value), "missing", "/" in value)

    def paths_of_results(self) -> Iterator[str]:
        names = (
            *self._argument_values(),
            *_PATH.findall(escape_controls(self._completed.stdout))[-MAX_LINES:],
        )
        return (os.path.normpath(name).rstrip(".") for name in names)

    def _names_in(self, line: str) -> Iterator[str]:
        if quoted := _QUOTED.findall(line):
            yield from quoted
            return
        for part in line.split(": ")[1:-1] or [line]:
            if match := _PATH.search(part):
                with_spaces = part[match.start() :]
                yield with_spaces if os.path.isdir(os.path.dirname(self._real(with_spaces))) else match[0]
            elif (word := part.rpartition(" ")[2]) and not word.isdecimal():
                yield shutil.which(word, path=self._run.environment.get("PATH")) or word

    def _real(self, name: str) -> str:
        name = self._run.environment.get("HOME", "~") + name[1:] if name.startswith("~/") else name
        return resolve_links(os.path.join(self._run.workspace, os.fsdecode(name.encode(errors="replace"))))[0]

    def _argument_values(self) -> list[str]:
        """Return the arguments that could be paths, as in `--out=PATH`."""
        arguments = self._completed.arguments[:MAX_ARGUMENTS]
        values = (each.partition("=")[2] if each.startswith("-") else each for each in arguments)
        return [value for value in values if 0 < len(value) <= MAX_PATH and value.isprintable()]


def folders_with_module(module: str, run: Run) -> list[str]:
    """Look in each `node_modules` above the workspace, and in the projects that are installed as editable."""
    places = [f"{folder}/node_modules" for folder in path_and_parents(str(run.workspace))]
    for python in programs(["python3"], run.environment):
        for file in glob.glob(f"{glob.escape(python.rsplit('/', 2)[0])}/lib/python*/site-packages/*.pth"):
            with suppress(OSError, ValueError):
                places += filter(os.path.isabs, Path(file).read_text().splitlines())
    return [place for place in places if any(os.path.exists(f"{place}/{module}{s}") for s in ("", ".py"))]


def _matches(pattern: str, text: str) -> bool:
    return bool(re.search(rf"\b(?:{pattern})", text, re.IGNORECASE))
