"""The tools `stat_file`, `search_files` and `grep_files`."""

from collections.abc import Awaitable, Callable, Sequence

from orkas_host.base.globs import rooted
from orkas_host.base.text import one_line
from orkas_host.engine.tools import Plan, ProgressCallback, ToolResult
from orkas_host.safety.permissions.rules import PolicyRule
from orkas_host.tools.files.interface import Purpose, WorkspaceFile, WorkspaceFiles
from orkas_host.tools.files.listing import more_note, time_note

MAX_MATCHES = 200


class FileSearchTools:
    def __init__(self, files: WorkspaceFiles, rules: Callable[[], Sequence[PolicyRule]]) -> None:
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
        found = await file.grep(pattern, glob, self._rules(), MAX_MATCHES)
        lines = [one_line(f"{each.place}: {each.excerpt.text.rstrip()}") for each in found.lines]
        ending = {
            "limit": [more_note(len(lines)) if lines else "[The search has ended early. Narrow it.]"],
            "time": [time_note()],
            "": [] if lines else ["No lines match."],
        }
        return "\n".join([*lines, *ending[found.stopped_by], *found.notes])
