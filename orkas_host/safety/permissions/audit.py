"""Who called what, and who decided. One file of JSON lines per day; arguments are kept as a length only."""

import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from orkas_host.base.diagnostics import append, note
from orkas_host.base.folders import Folders
from orkas_host.base.stored import expect
from orkas_host.base.text import shorten
from orkas_host.engine.tools import Call, Decision
from orkas_host.safety.permissions.runs import Run

FORMAT = 1
MAX_NAME = 200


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
        targets = (each for name, each in self.targets.items() if (name, each) != ("class", "none"))
        return " ".join([self.tool, *targets]) + f" ({', '.join(self.needs)})" * bool(self.needs)


class Audit:
    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self.unreadable: list[str] = []
        """The lines that `entries` has had to skip."""

    def record(self, run: Run, call: Call, decision: Decision | None, outcome: str) -> None:
        entry = AuditEntry(
            id=call.id,
            time=time.time(),
            agent=run.agent,
            run=run.id,
            workspace=str(run.workspace),
            tool=shorten(call.tool, MAX_NAME),
            targets=call.targets,
            needs=[need.kind for need in call.needs],
            argument_characters=len(json.dumps(call.arguments, ensure_ascii=False)),
            allowed=bool(decision and decision.allowed),
            decided_by=decision.by if decision else None,
            outcome=outcome,
        )
        day = _day_in(self._folders.audit, _file_name(entry.time))
        append(day, json.dumps({"format": FORMAT, **vars(entry)}))
        if outcome not in ("started", "done"):
            note(self._folders, "tools", f"call {entry.id} of {entry.agent} to {entry.tool!r}: {outcome}")

    def entries(self, since: float, until: float) -> Iterator[AuditEntry]:
        """Newest first. A call's last line stands for it, so `started` means that it has not ended."""
        ended: set[tuple[str, str]] = set()
        for day in sorted(self._folders.audit.glob("*.jsonl"), reverse=True):
            if day.name < _file_name(since):
                return
            for entry in reversed(self._read(day)):
                call = (entry.run, entry.id)
                if entry.outcome == "started" and call in ended:
                    continue
                ended.add(call)
                if since <= entry.time <= until:
                    yield entry

    def _read(self, day: Path) -> list[AuditEntry]:
        entries = []
        with day.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    entries += [_parse(line)] if line.strip() else []
                except (AttributeError, KeyError, TypeError, ValueError):
                    self.unreadable.append(f"{day}:{number}")
        return entries


def _parse(line: bytes) -> AuditEntry:
    fields = json.loads(line)
    if fields.pop("format") > FORMAT:
        raise ValueError("it is from a newer orkas-host")
    return AuditEntry(**fields | {"time": float(fields["time"]), "targets": expect(dict, fields["targets"])})


_day_in = lru_cache(maxsize=1)(Path.joinpath)


def _file_name(moment: float) -> str:
    return time.strftime("%Y-%m-%d.jsonl", time.gmtime(moment))
