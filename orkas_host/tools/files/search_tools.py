"""The tools `stat_file`, `search_files` and `grep_files`."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from itertools import islice

from anyio.to_thread import run_sync

from orkas_host.base.globs import rooted
from orkas_host.base.text import one_line
from orkas_host.engine.tools import Plan, ProgressCallback, ToolResult
from orkas_host.safety.permissions.rules import PolicyRule
from orkas_host.tools.files.grep import MAX_MATCHES, compiled, matching_lines
from orkas_host.tools.files.interface import Files, NamedText, Purpose, WorkspaceFile
from orkas_host.tools.files.listing import more_note, new_deadline, time_note


class FileSearchTools:
    def __init__(self, files: Files, rules: Callable[[], Sequence[PolicyRule]]) -> None:
        self._files = files
        self._rules = rules

    async def plan_stat(self, path: str) -> Plan:
        return await self._plan(path, "list", lambda file: file.stat())

    async def plan_search(self, pattern: str, path: str = ".") -> Plan:
        path, pattern = rooted(path, pattern)
        return await self._plan(path, "list", lambda file: file.search(pattern))

    async def plan_grep(self, pattern: str, path: str = ".", glob: str = "*") -> Plan:
        path, glob = rooted(path, glob)
        return await self._plan(path, "read", lambda file: self._grep(file, pattern, glob))

    async def _plan(
        self, path: str, purpose: Purpose, look: Callable[[WorkspaceFile], Awaitable[str]]
    ) -> Plan:
        file = await self._files.locate(path, purpose)

        async def execute(_progress: ProgressCallback) -> ToolResult:
            return ToolResult(await look(file))

        return Plan(execute, file.location.resolved, file.location.permissions)

    async def _grep(self, file: WorkspaceFile, pattern: str, glob: str) -> str:
        lines: list[str] = []
        stopped_by = ""
        async for batch in file.grep(pattern, glob, self._rules()):
            is_whole = await run_sync(_add_lines, lines, pattern, batch.texts, abandon_on_cancel=True)
            stopped_by = stopped_by or (batch.stopped_by if is_whole else "time")
        shown = lines[:MAX_MATCHES]
        ending = {
            "": [] if lines else ["No lines match."],
            "matches": [more_note(len(shown))],
            "time": [time_note()],
        }
        return "\n".join([*shown, *ending[stopped_by], *batch.notes])


def _add_lines(lines: list[str], pattern: str, files: Sequence[NamedText]) -> bool:
    """Return whether the time was enough."""
    expression, deadline = compiled(pattern), new_deadline()
    with suppress(TimeoutError):
        for file in files:
            found = islice(matching_lines(expression, file.text, deadline), MAX_MATCHES)
            lines += (one_line(f"{file.name}:{each}") for each in found)
        return True
    return False
