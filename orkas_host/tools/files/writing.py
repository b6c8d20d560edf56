"""`edit_file` and `write_file`. Neither changes a version of a file that the model has not seen."""

import os
import re
import stat
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from anyio.to_thread import run_sync

from orkas_host.base.errors import OrkasError
from orkas_host.base.masking import MASK, masked
from orkas_host.base.text import count
from orkas_host.engine.events import Touched
from orkas_host.engine.state import Journal
from orkas_host.engine.tools import Plan, Tell, ToolResult
from orkas_host.safety.sandbox.paths import HANDLE, Access, open_exactly
from orkas_host.tools.files.places import Place, digest_of, text_in
from orkas_host.tools.workplace import Workplace

Change = Callable[[str | None], tuple[str, str]]
"""From a file's text, or None if it is new, to its new text and what to tell the model."""

_BOM = "\ufeff"
_one_at_a_time = threading.Lock()
"""So that of two agents who have read one version, the second finds it changed."""


class Writer:
    def __init__(self, workplace: Workplace, journal: Journal) -> None:
        self._workplace = workplace
        self._journal = journal

    async def plan_edit(self, path: str, old: str, new: str, all: bool = False) -> Plan:
        return await self._plan(path, partial(_edited, old, new, all))

    async def plan_write(self, path: str, content: str) -> Plan:
        return await self._plan(path, partial(_replaced, content))

    async def _plan(self, path: str, change: Change) -> Plan:
        place = Place.of(path, await run_sync(self._workplace.fit_out), self._workplace.run, Access.WRITE)

        async def write(_tell: Tell) -> ToolResult:
            digest, said = await run_sync(
                _change, place, self._journal.state.baselines.get(place.real), change
            )
            self._journal.add(Touched(place.real, digest, "wrote"))
            return ToolResult(said)

        return Plan(write, {"path": place.meaning})


def _change(place: Place, baseline: str | None, change: Change) -> tuple[str, str]:
    with _one_at_a_time:
        before = place.read() if os.path.lexists(place.real) else None
        if before and baseline is None:
            raise OrkasError("unread", f"Read {place.typed} first. Nothing was changed.")
        if before and baseline != digest_of(before):
            message = (
                f"Stale: {place.typed} has changed since you read it. Read it again. Nothing was changed."
            )
            raise OrkasError("stale", message)
        text, said = change(None if before is None else text_in(before, place.typed))
        try:
            data = text.encode(errors="surrogateescape")
        except UnicodeError as error:
            raise OrkasError("bad_text", "The text has half of a character. Nothing was changed.") from error
        _store(place, data)
    return digest_of(data), "\n".join([f"{said} {place.shown}.", *place.fitted.tripwire.spring(True)])


def _edited(old: str, new: str, everywhere: bool, text: str | None) -> tuple[str, str]:
    if text is None:
        raise OrkasError("no_such_file", "There is no such file. write_file creates one.")
    if not old:
        raise OrkasError("bad_edit", "`old` is empty. Give the text to replace, or use write_file.")
    pattern = re.compile(r"\r?\n".join(map(re.escape, re.split(r"\r?\n", old))))
    # Counted in what the model sees, so that whether a guess matches tells nothing of a secret.
    found, usual = len(pattern.findall(masked(text))), _line_end(text)
    if found and found != len(pattern.findall(text)):
        raise OrkasError("bad_edit", f"`old` takes in a {MASK}, which cannot be edited. Edit around it.")
    if found != 1 and not (found and everywhere):
        advice = (
            "Give more of what is around it, or set `all`." if found else "Copy it exactly, with its spaces."
        )
        raise OrkasError("bad_edit", f"`old` occurs {found} times. {advice} Nothing was changed.")
    edited = pattern.sub(lambda match: _with_ends(new, _line_end(match[0]) or usual), text)
    return edited, f"Replaced {count(found, 'place')} in"


def _replaced(content: str, text: str | None) -> tuple[str, str]:
    if text is None:
        return content, "Created"
    if MASK in content and masked(text) != text:
        raise OrkasError("bad_edit", f"This would put {MASK} in the place of the real value. Use edit_file.")
    mark = _BOM * text.startswith(_BOM)
    return mark + _with_ends(content.removeprefix(mark), _line_end(text)), "Replaced"


def _line_end(text: str) -> str:
    """The commoner one, if it has any."""
    lines = text.count("\n")
    return "\r\n" if 2 * text.count("\r\n") > lines else "\n" if lines else ""


def _with_ends(text: str, end: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", end) if end else text


def _store(place: Place, data: bytes) -> None:
    """By descriptors, so that a link that a job swaps in meanwhile leads nowhere."""
    folder, name = os.path.split(place.real)
    parent, draft = _made_folder(folder, place.run.umask), f".orkas-{os.urandom(6).hex()}"
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent), "wb") as file:
            file.write(data)
            file.flush()
            _take_over(file.fileno(), name, parent, place)
            os.fsync(file.fileno())
        os.replace(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=parent)
        os.close(parent)


def _take_over(file: int, name: str, parent: int, place: Place) -> None:
    """The owner and mode of what it will replace."""
    try:
        old = os.lstat(name, dir_fd=parent)
    except FileNotFoundError:
        os.fchmod(file, 0o666 & ~place.run.umask)
        return
    if not old.st_mode & stat.S_IWUSR:
        raise OrkasError("read_only", f"{place.typed} is read-only. Nothing was changed.")
    with suppress(PermissionError):
        os.fchown(file, old.st_uid, old.st_gid)
    os.fchmod(file, old.st_mode & 0o777)


def _made_folder(real: str, umask: int) -> int:
    with suppress(FileNotFoundError):
        return open_exactly(real, HANDLE | os.O_DIRECTORY)
    above, name = os.path.split(real)
    parent = _made_folder(above, umask)
    try:
        os.mkdir(name, 0o700, dir_fd=parent)
        made = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    finally:
        os.close(parent)
    os.fchmod(made, (0o777 & ~umask) | (os.fstat(made).st_mode & stat.S_ISGID))
    return made
