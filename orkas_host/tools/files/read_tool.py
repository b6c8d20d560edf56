"""The tool `read_file`."""

from collections.abc import Awaitable, Callable

from orkas_host.engine.events import Touched
from orkas_host.engine.state import Journal
from orkas_host.engine.tools import Plan, ProgressCallback, ToolResult
from orkas_host.tools.files.interface import FilePage, WorkspaceFiles

PAGE_TOKENS = 10_000

_IMAGES = (".gif", ".jpeg", ".jpg", ".png", ".webp")


class FileReadTool:
    def __init__(
        self, files: WorkspaceFiles, journal: Journal, token_limit: Callable[[], Awaitable[int]]
    ) -> None:
        """`token_limit` gives the tokens that a result may have now."""
        self._files = files
        self._journal = journal
        self._token_limit = token_limit

    async def plan(self, path: str, start: int = 0, end: int | None = None) -> Plan:
        file = await self._files.locate(path, "read")

        async def read(_progress: ProgressCallback) -> ToolResult:
            if file.location.real.lower().endswith(_IMAGES):
                return ToolResult("", blocks=[{"type": "image", "data": await file.image()}])
            tokens = min(PAGE_TOKENS, await self._token_limit())
            page = await file.page(int(start), end and int(end), tokens)
            self._record_read(file.location.real, page)
            return ToolResult(page.heading + page.excerpt.text)

        return Plan(read, file.location.resolved, file.location.permissions)

    def _record_read(self, real: str, page: FilePage) -> None:
        state = self._journal.state
        known = state.reads.get(real) or state.baselines.get(real)
        unseen = known.unseen if known and known.digest == page.digest else 0
        if unseen is not None:
            unseen = max(unseen, page.stop) if page.start <= unseen else unseen
            self._journal.add(
                Touched(real, page.digest, "read", unseen if unseen < page.file_length else None)
            )
