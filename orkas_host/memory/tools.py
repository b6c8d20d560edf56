"""Provide `remember`, `forget` and `search_memory`, and the memory's part of the prompt."""

from collections.abc import Callable, Sequence
from functools import partial

from anyio.to_thread import run_sync

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.settings import MEMORY
from orkas_host.engine.tools import Plan, ProgressCallback, ToolResult
from orkas_host.memory.entry_search import search
from orkas_host.memory.notes import NoteStore
from orkas_host.search.embedding import SearchOptions

RESULTS = 10

_INTRODUCTION = """\
Your memory, as it was when this turn began. It may be out of date, and the user's words now win over it. \
When the user tells you something lasting about themselves or how they want things done, remember it."""
_LATER = "Your prompt shows that from the next turn."


class MemoryTools:
    def __init__(self, folders: Folders, agent: str, search_options: Callable[[], SearchOptions]) -> None:
        self._folders = folders
        self._reader = f"agent-{agent.casefold()}"
        self._stores = {"profile": NoteStore(folders, None), "notes": NoteStore(folders, agent)}
        self._search_options = search_options

    def snapshot(self) -> str:
        headings = {"profile": "The user's profile", "notes": "Your notes"}
        parts = (
            "\n".join([f"{headings[kind]}:", *(store.prompt_lines() or ["(None yet.)"])])
            for kind, store in self._stores.items()
        )
        return "\n\n".join([_INTRODUCTION, *parts])

    async def plan_remember(self, kind: str, text: str, replaces: Sequence[str] = ()) -> Plan:
        return self._plan(partial(self._remember, self._stores[kind], text, replaces))

    async def plan_forget(self, kind: str, entry: str) -> Plan:
        erasing = "To erase it for good, the user runs: orkas memory erase --matching TEXT"
        store = self._stores[kind]
        return self._plan(lambda: f"It is now among the older entries. {store.remove(entry)} {erasing}")

    async def plan_search(self, query: str) -> Plan:
        return self._plan(partial(self._search, query))

    def _remember(self, store: NoteStore, text: str, replaces: Sequence[str]) -> str:
        if usage := store.add(text, replaces):
            return f"Saved. {usage} {_LATER}"
        return f"That is in the {store.kind} already, so nothing has changed."

    def _search(self, query: str) -> str:
        from orkas_host.memory.screening import screening_problem  # Slow to import.

        files = {str(file): file for store in self._stores.values() for file in (store.file, store.older)}
        hits = search(self._folders, self._reader, files.values(), query, RESULTS, self._search_options())
        lines = [f"- {files[hit.source].stem}: {hit.text}" for hit in hits if not screening_problem(hit.text)]
        return "\n".join(lines) or "Nothing matches."

    def _plan(self, work: Callable[[], str]) -> Plan:
        async def execute(_report_progress: ProgressCallback) -> ToolResult:
            if not MEMORY.read(self._folders):
                raise OrkasError("disabled", "The user has turned memory off.")
            return ToolResult(await run_sync(work))

        return Plan(execute)
