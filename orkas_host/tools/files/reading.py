"""`read_file`."""

import base64
import os
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

from anyio.to_thread import run_sync

from orkas_host.base import documents
from orkas_host.base.errors import OrkasError
from orkas_host.base.masking import masked
from orkas_host.base.text import inert
from orkas_host.engine.events import Touched
from orkas_host.engine.state import Journal
from orkas_host.engine.tokens import fitting
from orkas_host.engine.tools import Plan, Tell, ToolResult
from orkas_host.safety.confinement.choice import choose_backend
from orkas_host.safety.spawn import Command, try_confined
from orkas_host.tools.files.places import Place, digest_of, is_utf8, text_in
from orkas_host.tools.workplace import Workplace

PAGE_TOKENS = 10_000
CONVERSION_SECONDS = 120

_IMAGES = (".gif", ".jpeg", ".jpg", ".png", ".webp")


class Reader:
    def __init__(self, workplace: Workplace, journal: Journal, room: Callable[[], Awaitable[int]]) -> None:
        """`room` gives the tokens that a result may have now."""
        self._workplace = workplace
        self._journal = journal
        self._room = room
        self._last_converted = ("", "")

    async def plan(self, path: str, start: int = 0, end: int | None = None) -> Plan:
        place = Place.of(path, await run_sync(self._workplace.fit_out), self._workplace.run)

        async def read(_tell: Tell) -> ToolResult:
            if (kind := os.path.splitext(place.real)[1].lower()) in _IMAGES:
                return await run_sync(_image, place)
            tokens = min(PAGE_TOKENS, await self._room())
            digest, text = await run_sync(self._text, place, kind, abandon_on_cancel=True)
            page = _page(text, int(start), end and int(end), tokens)
            self._note(place, digest, page, len(text))
            return ToolResult(_shown(text, page))

        return Plan(read, {"path": place.meaning})

    def _note(self, place: Place, digest: str, page: range, length: int) -> None:
        state = self._journal.state
        known = state.reads.get(place.real) or state.baselines.get(place.real)
        unseen = known.unseen if known and known.digest == digest else 0
        if unseen is not None:
            unseen = max(unseen, page.stop) if page.start <= unseen else unseen
            self._journal.add(Touched(place.real, digest, "read", unseen if unseen < length else None))

    def _text(self, place: Place, kind: str) -> tuple[str, str]:
        """After its digest."""
        digest = digest_of(data := place.read())
        if kind not in documents.READERS:
            return digest, as_read(text_in(data, place.typed))
        if (converted := self._last_converted)[0] != digest:
            converted = self._last_converted = (digest, self._converted(place, data, kind))
        return digest, as_read(converted[1])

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


def _image(place: Place) -> ToolResult:
    return ToolResult("", blocks=[{"type": "image", "data": base64.b64encode(place.read()).decode()}])


def _page(text: str, start: int, end: int | None, tokens: int) -> range:
    if start > len(text) or (end is not None and end <= start):
        raise OrkasError("bad_range", f"That range is empty. The file has {len(text):,} characters.")
    wanted = text[start:end]
    if (length := fitting(wanted, tokens, inert)) < len(wanted):
        length = wanted.rfind("\n", length // 2, length) + 1 or length
    return range(start, start + length)


def _shown(text: str, page: range) -> str:
    part, notes = text[page.start : page.stop], []
    if len(page) < len(text):
        line = text.count("\n", 0, page.start) + 1
        notes.append(f"Characters {page.start} to {page.stop} of {len(text)}, from line {line}.")
    if page.stop < len(text):
        notes.append(f"To go on: start={page.stop}")
    if not is_utf8(part):
        notes.insert(0, "It is not UTF-8: each \\udcXX stands for the byte XX.")
    return f"[{' '.join(notes)}]\n{part}" if notes else part or "(The file is empty.)"
