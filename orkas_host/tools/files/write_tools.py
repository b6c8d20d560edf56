"""The tools `edit_file` and `write_file`. Neither changes a version of a file that the model has not seen."""

from collections.abc import Callable
from functools import partial

from anyio.to_thread import run_sync

from orkas_host.base import masking
from orkas_host.base.decoding import MIXED
from orkas_host.base.errors import OrkasError
from orkas_host.engine.events import Touched
from orkas_host.engine.state import Journal
from orkas_host.engine.tools import Plan, ProgressCallback, ToolResult
from orkas_host.tools.files.edits import edited, replaced
from orkas_host.tools.files.interface import FileText, WorkspaceFile, WorkspaceFiles
from orkas_host.tools.files.storing import stale_error

Change = Callable[[str | None], tuple[str, str]]
"""The callback takes a file's text, or None if it is new, and returns the new text and a report."""

_OWN_TEMP = "Your /tmp is that folder, and not the user's. What they should keep belongs in the workspace."


class FileWriteTools:
    def __init__(self, files: WorkspaceFiles, journal: Journal) -> None:
        self._files = files
        self._journal = journal

    async def plan_edit(self, path: str, old: str, new: str, all: bool = False) -> Plan:
        return await self._plan(path, partial(edited, old, new, all), is_whole=False)

    async def plan_write(self, path: str, content: str) -> Plan:
        return await self._plan(path, partial(replaced, content), is_whole=True)

    async def _plan(self, path: str, change: Change, *, is_whole: bool) -> Plan:
        file = await self._files.locate(path, "write")
        location = file.location

        async def write(_progress: ProgressCallback) -> ToolResult:
            known = self._journal.state.baselines.get(location.real)
            digest, report = await _change(file, known, change, is_whole)
            is_known = is_whole or (known and known.unseen is None)
            self._journal.add(Touched(location.real, digest, "wrote", None if is_known else 0))
            remarks = [_OWN_TEMP] if location.is_temporary else []
            return ToolResult("\n".join([f"{report} {location.shown}.", *remarks]))

        return Plan(write, location.resolved)


async def _change(
    file: WorkspaceFile, known: Touched | None, change: Change, is_whole: bool
) -> tuple[str, str]:
    """Return the file's new digest and a report."""
    old, secrets = await file.raw_text()
    if old and old.text:
        _check_changeable(file.location.typed, old, known, is_whole)
    with masking.also_masking(secrets):
        text, report = await run_sync(change, old.text if old else None)
    return await file.store(text, old.encoding if old else "utf-8", old.digest if old else None), report


def _check_changeable(name: str, old: FileText, known: Touched | None, is_whole: bool) -> None:
    if known is None:
        raise _refusal("stale", f"Read {name} first, and change it once you have seen the result.")
    if known.digest != old.digest:
        raise stale_error(name)
    if is_whole and known.unseen is not None:
        advice = f"Use edit_file, or read on from start={known.unseen}."
        raise _refusal("stale", f"You have seen only part of {name}. {advice}")
    if old.encoding == MIXED:
        raise _refusal("bad_text", f"{name} is not all in one encoding. Use the shell on it.")


def _refusal(code: str, problem: str) -> OrkasError:
    return OrkasError(code, f"{problem} Nothing was changed.")
