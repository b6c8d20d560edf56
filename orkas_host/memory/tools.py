"""`remember`, `forget` and `search_memory`, and the part of the prompt that a turn starts with."""

from collections.abc import Callable, Sequence
from functools import partial

from anyio.to_thread import run_sync

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.settings import MEMORY
from orkas_host.engine.tools import Plan, ProgressCallback, ToolResult
from orkas_host.memory.entry_search import search
from orkas_host.memory.notes import NoteStore
from orkas_host.memory.screening import fault_in
from orkas_host.search.embedding import SearchOptions

RESULTS = 10

_INTRODUCTION = """\
Your memory, as it was when this turn began. It may be out of date, and the user's words now win over it. \
When the user tells you something lasting about themselves or how they want things done, remember it."""
_LATER = "Your prompt shows that from the next turn."


class MemoryTools:
    def __init__(self, folders: Folders, agent: str, means: Callable[[], SearchOptions]) -> None:
        self._folders = folders
        self._reader = f"agent-{agent.casefold()}"
        self._books = {"profile": NoteStore(folders, None), "notes": NoteStore(folders, agent)}
        self._means = means

    def snapshot(self) -> str:
        headings = {"profile": "The user's profile", "notes": "Your notes"}
        parts = (
            "\n".join([f"{headings[kind]}:", *(book.for_a_prompt() or ["(None yet.)"])])
            for kind, book in self._books.items()
        )
        return "\n\n".join([_INTRODUCTION, *parts])

    async def plan_remember(self, kind: str, text: str, replaces: Sequence[str] = ()) -> Plan:
        return self._plan(partial(self._remember, self._books[kind], text, replaces))

    async def plan_forget(self, kind: str, entry: str) -> Plan:
        erasing = "To erase it for good, the user runs: orkas memory erase --matching TEXT"
        return self._plan(
            lambda: f"It is now among the older entries. {self._books[kind].remove(entry)} {erasing}"
        )

    async def plan_search(self, query: str) -> Plan:
        return self._plan(partial(self._search, query))

    def _remember(self, book: NoteStore, text: str, replaces: Sequence[str]) -> str:
        standing = book.add(text, replaces)
        return (
            f"Saved. {standing} {_LATER}"
            if standing
            else f"That is in the {book.kind} already, so nothing has changed."
        )

    def _search(self, query: str) -> str:
        files = {str(file): file for book in self._books.values() for file in (book.file, book.older)}
        hits = search(self._folders, self._reader, files.values(), query, RESULTS, self._means())
        lines = [f"- {files[hit.source].stem}: {hit.text}" for hit in hits if not fault_in(hit.text)]
        return "\n".join(lines) or "Nothing matches."

    def _plan(self, work: Callable[[], str]) -> Plan:
        async def execute(_tell: ProgressCallback) -> ToolResult:
            if not MEMORY.read(self._folders):
                raise OrkasError("disabled", "The user has turned memory off.")
            return ToolResult(await run_sync(work))

        return Plan(execute)
