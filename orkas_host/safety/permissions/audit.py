"""Record who called what and who decided, in a file of JSON lines per day. Arguments are kept as a length."""

import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from orkas_host.base.diagnostics import append_line, write_diagnostic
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
            argument_characters=len(json.dumps(call.arguments, ensure_ascii=False)),
            allowed=bool(decision and decision.allowed),
            decided_by=decision.by if decision else None,
            outcome=outcome,
        )
        day = _cached_join(self._folders.audit, _file_name(entry.time))
        append_line(day, json.dumps({"format": FORMAT, **vars(entry)}))
        if outcome not in ("started", "done"):
            write_diagnostic(
                self._folders, "tools", f"call {entry.id} of {entry.agent} to {entry.tool!r}: {outcome}"
            )

    def entries(self, since: float, until: float) -> Iterator[AuditEntry]:
        """Yield each call's last entry, newest first. So `started` means that the call has not ended."""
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


_cached_join = lru_cache(maxsize=1)(Path.joinpath)


def _file_name(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d.jsonl", time.gmtime(timestamp))
