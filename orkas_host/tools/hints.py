"""Saying when confinement is the likely cause of a script's failure, and what would lift it."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from orkas_host.safety.cells import Fitted
from orkas_host.safety.confinement.cell import Backend, Unconfined
from orkas_host.safety.runs import USER, Run
from orkas_host.safety.sandbox.paths import Access, follow, is_within, lineage

MAX_HINTS = 3
MAX_LINES = 20
MAX_PATH = 1024

_CANNOT_WRITE = r"read-only file system|erofs|resource busy|cannot create|unable to create|could not write"
_REFUSED = rf"{_CANNOT_WRITE}|permission denied|not permitted|eacces|eperm"
_MISSING = (
    r"no such file|enoent|not found|not exist|(cannot|can't|could not|unable to) (open|find|read|access)"
)
_OFFLINE = (
    r"network is unreachable|enetunreach|name resolution|resolve host|getaddrinfo|enotfound|eai_again"
    r"|name or service not known|connection refused|econnrefused|(failed to|couldn't) connect|fetch failed"
    r"|unknownhost|nodename nor servname|max retries exceeded"
)
_NO_SOCKETS = r"address family not supported|eafnosupport"
_QUOTED = re.compile("['\"\u2018`]([^'\"\u2019`]+)['\"\u2019`]")
_PATH = re.compile(r"(?:^|(?<=[\s=(]))(?:\.\.?|~)?/[^\s'\",;)]*")


@dataclass(frozen=True)
class Ran:
    status: int
    arguments: Sequence[str]
    stdout: str
    stderr: str


class Hints:
    def __init__(self, fitted: Fitted, backend: Backend, run: Run, to_get_network: str) -> None:
        self._cell = fitted.cell
        self._protected = fitted.protected
        self._backend = backend
        self._run = run
        self._to_get_network = to_get_network

    def after(self, ran: Ran) -> list[str]:
        """A script may report an error and exit with 0, so its stderr always counts."""
        if isinstance(self._backend, Unconfined):
            return []
        said = f"{ran.stdout}\n{ran.stderr}" if ran.status else ran.stderr
        hints = [*self._on_sockets(said), *self._on_files(ran, said), *self._on_temp(ran)]
        return [f"Confinement: {hint}" for hint in islice(dict.fromkeys(hints), MAX_HINTS)]

    def _on_sockets(self, said: str) -> Iterator[str]:
        if not self._cell.network and _says(_OFFLINE, said):
            yield f"the script had no network. {self._to_get_network}"
        elif _says(_NO_SOCKETS, said):
            yield "the script may not use this kind of socket here. `orkas doctor` says why."

    def _on_files(self, ran: Ran, said: str) -> Iterator[str]:
        lines = [line[-MAX_PATH:] for line in said.splitlines() if _says(f"{_REFUSED}|{_MISSING}", line)]
        suspects = [(name, line) for line in lines[::-1][:MAX_LINES] for name in self._names_in(line)]
        arguments = _values(ran.arguments) if ran.status else ()
        if not (suspects or arguments):
            return
        explained = set()
        sandbox = self._backend.enforced(self._cell.sandbox)
        for name, line in (*suspects, *((value, "") for value in arguments)):
            real = self._real(name)
            access, exists = sandbox.access(real), os.path.lexists(real)
            if real in explained or access == Access.WRITE or is_within(real, "/dev"):
                continue
            if exists and not access and not _says(_CANNOT_WRITE, line):
                hint = self._on_path(real, Access.READ)
            elif _says(_REFUSED, line) or (not (exists or access) and self._could_be_output(name, real)):
                hint = self._on_path(real, Access.WRITE)
            else:
                continue
            explained.add(real)
            yield hint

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
        return follow(os.path.join(self._cell.workspace, os.fsdecode(name.encode(errors="replace"))))[0]

    def _could_be_output(self, name: str, real: str) -> bool:
        return (
            "/" in name
            and os.path.dirname(real) not in ("/", "/tmp")
            and os.path.isdir(os.path.dirname(real))
        )

    def _on_path(self, real: str, needed: Access) -> str:
        verb = "read" if needed == Access.READ else "write"
        folder = next(filter(os.path.isdir, lineage(real)))
        if not self._cell.sandbox.guarded.isdisjoint(lineage(real)):
            return f"scripts cannot change {real}, since git or an agent would run it unconfined."
        if reason := self._protected.why_hidden(real):
            return f"scripts can never {verb} {real}: {reason}."
        if reason := self._protected.why_closed(folder):
            return f"scripts cannot {verb} {real}: {reason}. {self._instead(real, folder)}"
        if folder in self._protected.homes and (needed == Access.WRITE or _is_hidden_in(real, folder)):
            reason = "in the home folder they can neither create a file nor use a hidden one"
            return f"scripts cannot {verb} {real}: {reason}. {self._instead(real, folder)}"
        if folder == "/tmp" and needed == Access.WRITE:
            return f"scripts cannot write {real}, since they have a $TMPDIR of their own. Use the workspace."
        if self._is_split(folder):
            return (
                f"scripts cannot {verb} {real}, since its folder also holds protected files. Use a subfolder."
            )
        return f"the script may not {verb} {real}. The user can allow it: {self._grant(folder, needed)}"

    def _instead(self, real: str, folder: str) -> str:
        if folder == self._cell.workspace and not _is_hidden_in(real, folder):
            return "Use a subfolder, or another --workspace."
        new = os.path.join(folder, os.path.relpath(real, folder).split("/")[0])
        if os.path.lexists(new) or self._protected.why_closed(new) or os.path.splitext(new)[1]:
            return "Use a place in the workspace."
        return f"If it is a folder, the user can allow it: mkdir {shlex.quote(new)} && {self._grant(new)}"

    def _is_split(self, folder: str) -> bool:
        return self._backend.enforced(self._cell.sandbox).rules.get(folder) == Access.NONE

    def _grant(self, folder: str, needed: Access = Access.WRITE) -> str:
        agent = () if self._run.agent == USER else ("--agent", self._run.agent)
        write = ("--write",) if needed == Access.WRITE else ()
        return shlex.join(["orkas", "grants", "add", *agent, "--folder", folder, *write])

    def _on_temp(self, ran: Ran) -> Iterator[str]:
        """A script that has put its result in its own /tmp says nothing of that."""
        for name in (*_values(ran.arguments), *_PATH.findall(ran.stdout)[-MAX_LINES:]):
            path = os.path.normpath(name).rstrip(".")
            if is_within(path, "/tmp") and not self._cell.sandbox.by_rules(path):
                kept = self._cell.temp + path.removeprefix("/tmp")
                if path != "/tmp" and os.path.lexists(kept):
                    yield f"the script has a /tmp of its own. Its {path} is kept for a week as {kept}"


def _values(arguments: Sequence[str]) -> list[str]:
    """Those that could be paths, as in `--out=PATH`."""
    values = (each.partition("=")[2] if each.startswith("-") else each for each in arguments[:100])
    return [value for value in values if 0 < len(value) <= MAX_PATH and value.isprintable()]


def _is_hidden_in(real: str, folder: str) -> bool:
    return real.startswith(f"{folder}/.")


def _says(pattern: str, text: str) -> bool:
    return bool(re.search(rf"\b(?:{pattern})", text, re.IGNORECASE))
