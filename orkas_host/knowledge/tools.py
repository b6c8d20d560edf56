"""These are the tools `search_knowledge` and `read_knowledge`."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from anyio.to_thread import run_sync

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.text import escape_controls
from orkas_host.engine.tools import Plan, ToolResult
from orkas_host.knowledge.index import KnowledgeBase
from orkas_host.knowledge.rules import resolve_path
from orkas_host.knowledge.sources import added_paths
from orkas_host.safety.permissions.policy import Policy
from orkas_host.safety.sanitize import sanitize_text
from orkas_host.search.embedding import SearchOptions
from orkas_host.tools.files.paths import MAX_PATH
from orkas_host.tools.files.texts import format_page, page_range
from orkas_host.tools.signatures import SEARCH_KNOWLEDGE
from orkas_skills.paging import fitting_count

RESULTS = 8
PAGE_TOKENS = 6000
MAX_NAMESAKES = 5


@dataclass(frozen=True)
class KnowledgeTools:
    folders: Folders
    knowledge: KnowledgeBase
    policy: Policy
    environment: Mapping[str, str]
    search_options: Callable[[], SearchOptions]

    async def plan_search(self, query: str) -> Plan:
        return Plan(lambda _report_progress: run_sync(self._search, query, abandon_on_cancel=True))

    async def plan_read(self, path: str, start: int = 0) -> Plan:
        if "\0" in path or len(path) > MAX_PATH:
            raise OrkasError("bad_path", "Give a path as search_knowledge has given it.")
        path = await run_sync(self._full_path, path, abandon_on_cancel=True)
        read = partial(self._read, path, int(start))
        return Plan(lambda _report_progress: run_sync(read, abandon_on_cancel=True), resolve_path(path))

    def _full_path(self, path: str) -> str:
        """Return a document's full path. An unclear one fails in `_read`, once the call is allowed."""
        if path.startswith("~/") and (home := self.environment.get("HOME")):
            path = os.path.realpath(home) + path[1:]
        if os.path.isabs(path := os.path.normpath(path)):
            return path
        files = self.knowledge.files_named(path, self.environment, self.policy)
        return files[0] if len(files) == 1 else path

    def _unresolved_error(self, name: str) -> OrkasError:
        if files := self.knowledge.files_named(name, self.environment, self.policy):
            listed = ", ".join(files[:MAX_NAMESAKES])
            message = f"{len(files):,} documents have that name. Give one in full: {listed}"
            return OrkasError("bad_path", message)
        message = f"No document's path ends in {name}. Find it with search_knowledge."
        return OrkasError("not_in_knowledge", message)

    def _search(self, query: str) -> ToolResult:
        if not added_paths(self.folders):
            note = "The knowledge base is empty. The user can add to it with `orkas kb add`."
            return ToolResult(json.dumps({"results": [], "note": note}))
        options = self.search_options()
        hits = self.knowledge.search(query, RESULTS, self.environment, options, self.policy)

        def page(count: int) -> str:
            notes = list(dict.fromkeys(options.warnings))
            if count < len(hits):
                notes.append(f"Only the best {count} fit here. A narrower query finds the others.")
            note = {"note": " ".join(notes)} if notes else {}
            results = [hit.as_json() for hit in hits[:count]]
            return json.dumps({**note, "results": results}, ensure_ascii=False)

        return ToolResult(page(fitting_count(len(hits), lambda count: sanitize_text(page(count)))))

    def _read(self, path: str, start: int) -> ToolResult:
        if not os.path.isabs(path):
            raise self._unresolved_error(path)
        text = self.knowledge.text_of(path, self.environment, self.search_options())
        page = page_range(text, start, None, PAGE_TOKENS)
        length = fitting_count(len(page), lambda count: sanitize_text(text[start : start + count]))
        return ToolResult(format_page(text, page[:length]))


def document_names(folders: Folders, policy: Policy) -> list[str]:
    paths = added_paths(folders) if policy.is_on_allow_list(SEARCH_KNOWLEDGE.name) else ()
    return [escape_controls(os.path.basename(path)) for path in paths]
