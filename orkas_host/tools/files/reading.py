"""`read_file`."""

import base64
import os
import sys
from pathlib import Path

from anyio.to_thread import run_sync

from orkas_host.base import documents
from orkas_host.base.errors import OrkasError
from orkas_host.base.masking import masked
from orkas_host.engine.events import Touched
from orkas_host.engine.state import Journal
from orkas_host.engine.tokens import fitting
from orkas_host.engine.tools import Plan, Tell, ToolResult
from orkas_host.safety.confinement.choice import choose_backend
from orkas_host.safety.spawn import Command, try_confined
from orkas_host.tools.files.places import Place, digest_of, text_in
from orkas_host.tools.workplace import Workplace

PAGE_TOKENS = 10_000
CONVERSION_SECONDS = 120

_IMAGES = (".gif", ".jpeg", ".jpg", ".png", ".webp")


class Reader:
    def __init__(self, workplace: Workplace, journal: Journal) -> None:
        self._workplace = workplace
        self._journal = journal
        self._last_converted = ("", "")

    async def plan(self, path: str, start: int = 0, end: int | None = None) -> Plan:
        place = Place.of(path, await run_sync(self._workplace.fit_out), self._workplace.run)

        async def read(_tell: Tell) -> ToolResult:
            digest, result = await run_sync(
                self._read, place, int(start), end and int(end), abandon_on_cancel=True
            )
            if self._journal.state.baselines.get(place.real) != digest and not result.is_error:
                self._journal.add(Touched(place.real, digest, "read"))
            return result

        return Plan(read, {"path": place.meaning})

    def _read(self, place: Place, start: int, end: int | None) -> tuple[str, ToolResult]:
        digest, kind = digest_of(data := place.read()), os.path.splitext(place.real)[1].lower()
        if kind in _IMAGES:
            return digest, ToolResult("", blocks=[{"type": "image", "data": base64.b64encode(data).decode()}])
        if kind not in documents.READERS:
            return digest, _page(as_read(text_in(data, place.typed)), start, end)
        if (converted := self._last_converted)[0] != digest:
            converted = self._last_converted = (digest, self._converted(place, data, kind))
        return digest, _page(as_read(converted[1]), start, end)

    def _converted(self, place: Place, data: bytes, kind: str) -> str:
        """Confined, since the parsers are large and the file may be a stranger's."""
        argv = [sys.executable, "-P", "-m", documents.__name__, kind]
        command = Command(argv, Path(os.sep), place.run.environment)
        backend = choose_backend(self._workplace.folders).backend
        try:
            return try_confined(command, backend, place.fitted.cell, data, CONVERSION_SECONDS).decode()
        except OrkasError as error:
            raise OrkasError("cannot_convert", f"Cannot get the text of {place.typed}: {error}.") from error


def as_read(text: str) -> str:
    """What positions count in. It is masked whole, or two ranges could each show half of a secret."""
    return masked(text.removeprefix("\ufeff")).replace("\r\n", "\n")


def _page(text: str, start: int, end: int | None) -> ToolResult:
    if start > len(text) or (end is not None and end <= start):
        return ToolResult(f"That range is empty. The file has {len(text):,} characters.", is_error=True)
    wanted = text[start:end]
    if (length := fitting(wanted, PAGE_TOKENS)) < len(wanted):
        length = wanted.rfind("\n", length // 2, length) + 1 or length
    if length == len(text):
        return ToolResult(text or "(The file is empty.)")
    end, line = start + length, text.count("\n", 0, start) + 1
    more = f" To go on: start={end}" if end < len(text) else ""
    return ToolResult(
        f"[Characters {start} to {end} of {len(text)}, from line {line}.{more}]\n{text[start:end]}"
    )
