"""Record who called what and who decided, in a file of JSON lines per day. Arguments are kept as a length."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO

from orkas_host.base.diagnostics import append_line, write_diagnostic
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.locks import locked
from orkas_host.base.settings import AUDIT_SIZE
from orkas_host.base.stored import expect
from orkas_host.base.text import shorten
from orkas_host.engine.tools import Call, Decision
from orkas_host.safety.permissions.runs import Run

FORMAT = 1
MAX_NAME = 200
CHECKED_BYTES = 1 << 16
"""The log's size is checked at a file's first line, and whenever the file has grown by this much."""
MIN_FILES = 10


@dataclass(frozen=True)
class AuditEntry:
    id: str
    time: float
    agent: str
    run: str
    workspace: str
    tool: str
    targets: Mapping[str, str]
    needs: list[str]
    argument_characters: int
    allowed: bool
    decided_by: str | None
    outcome: str

    @property
    def call(self) -> str:
        targets = (value for name, value in self.targets.items() if (name, value) != ("class", "none"))
        text = " ".join([self.tool, *targets])
        return f"{text} ({', '.join(self.needs)})" if self.needs else text


class Audit:
    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self.unreadable: list[str] = []
        """These are the file and number of each line that `entries` has had to skip."""

    def record(self, run: Run, call: Call, decision: Decision | None, outcome: str) -> None:
        entry = AuditEntry(
            id=call.id,
            time=time.time(),
            agent=run.agent,
            run=run.id,
            workspace=str(run.workspace),
            tool=shorten(call.tool, MAX_NAME),
            targets=call.targets,
            needs=[permission.kind for permission in call.permissions],
            argument_characters=_length_of(call.arguments),
            allowed=bool(decision and decision.allowed),
            decided_by=decision.by if decision else None,
            outcome=outcome,
        )
        day = _cached_join(self._folders.audit, _file_name(entry.time))
        size = append_line(day, line := json.dumps({"format": FORMAT, **vars(entry)}))
        if size % CHECKED_BYTES <= len(line) + 1:
            with suppress(OrkasError, OSError), locked(self._folders.locks / "audit"):
                self._prune(day)
        if outcome not in ("started", "done"):
            write_diagnostic(
                self._folders, "tools", f"call {entry.id} of {entry.agent} to {entry.tool!r}: {outcome}"
            )

    def entries(self, since: float, until: float) -> Iterator[AuditEntry]:
        """Yield each call's last entry, newest first. So `started` means that the call has not ended."""
        ended: set[tuple[str, str]] = set()
        for day in sorted(self._folders.audit.glob("*.jsonl"), reverse=True):
            if day.name[:10] < _file_name(since)[:10]:
                return
            for entry in self._read_backwards(day):
                call = (entry.run, entry.id)
                if entry.outcome == "started" and call in ended:
                    continue
                ended.add(call)
                if since <= entry.time <= until:
                    yield entry

    def _read_backwards(self, day: Path) -> Iterator[AuditEntry]:
        lines_above = None  # They are counted only if a line has to be named.
        with suppress(FileNotFoundError), day.open("rb") as file:
            for start, line in _lines_backwards(file):
                lines_above = lines_above and lines_above - 1
                try:
                    entries = [_parse(line)] if line.strip() else []
                except (AttributeError, KeyError, TypeError, ValueError):
                    entries, lines_above = (
                        [],
                        _lines_above(file, start) if lines_above is None else lines_above,
                    )
                    self.unreadable.append(f"{day}:{lines_above + 1}")
                yield from entries

    def _prune(self, today: Path) -> None:
        """Delete the oldest files. A busy day is split, so that no deletion takes much of the log."""
        if not (room := AUDIT_SIZE.read(self._folders) << 20):
            return
        if today.stat().st_size > room // MIN_FILES:
            today.rename(today.with_suffix(f".{time.time_ns()}.jsonl"))
        for file in sorted(self._folders.audit.glob("*.jsonl"), reverse=True):
            if (room := room - file.stat().st_size) < 0:
                file.unlink()


def _length_of(arguments: Mapping[str, object]) -> int:
    """Return the length as JSON, but measure a huge text unescaped, since copying it stalls other agents."""
    texts = {
        name: value for name, value in arguments.items() if isinstance(value, str) and len(value) > 1 << 20
    }
    frame = json.dumps({**arguments, **dict.fromkeys(texts, "")}, ensure_ascii=False)
    return len(frame) + sum(map(len, texts.values()))


def _lines_backwards(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield each line with its offset, the last one first."""
    start, rest = file.seek(0, os.SEEK_END), b""
    while end := start:
        start = max(end - max(CHECKED_BYTES, len(rest)), 0)
        block = os.pread(file.fileno(), end - start, start) + rest
        rest, *lines = block.split(b"\n")
        offset = start + len(block) + 1
        for line in reversed(lines):
            yield (offset := offset - len(line) - 1), line
    yield 0, rest


def _lines_above(file: IO[bytes], offset: int) -> int:
    blocks = ((min(1 << 20, offset - at), at) for at in range(0, offset, 1 << 20))
    return sum(os.pread(file.fileno(), *block).count(b"\n") for block in blocks)


def _parse(line: bytes) -> AuditEntry:
    fields = json.loads(line)
    if fields.pop("format") > FORMAT:
        raise ValueError("it is from a newer orkas-host")
    return AuditEntry(**fields | {"time": float(fields["time"]), "targets": expect(dict, fields["targets"])})


_cached_join = lru_cache(maxsize=1)(Path.joinpath)


def _file_name(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d.jsonl", time.gmtime(timestamp))
