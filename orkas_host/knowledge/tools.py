"""`search_knowledge` and `read_knowledge`."""

import json
import os
from collections.abc import Callable, Mapping

from anyio.to_thread import run_sync

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.text import inert
from orkas_host.engine.tools import Plan, ToolResult
from orkas_host.knowledge.index import KnowledgeBase
from orkas_host.knowledge.rules import meanings_of
from orkas_host.knowledge.sources import added
from orkas_host.safety.permissions.policy import Policy
from orkas_host.safety.sanitize import cleaned_text
from orkas_host.search.embedding import SearchOptions
from orkas_host.tools.files.paths import MAX_PATH
from orkas_host.tools.files.texts import page_in, shown_page
from orkas_host.tools.signatures import SEARCH_KNOWLEDGE
from orkas_skills.paging import fitting_count

RESULTS = 8
PAGE_TOKENS = 6000
MAX_NAMESAKES = 5


class KnowledgeTools:
    def __init__(
        self,
        folders: Folders,
        knowledge: KnowledgeBase,
        policy: Policy,
        environment: Mapping[str, str],
        means: Callable[[], SearchOptions],
    ) -> None:
        self._folders = folders
        self._knowledge = knowledge
        self._policy = policy
        self._environment = environment
        self._means = means

    async def plan_search(self, query: str) -> Plan:
        return Plan(lambda _tell: run_sync(self._search, query, abandon_on_cancel=True))

    async def plan_read(self, path: str, start: int = 0) -> Plan:
        if "\0" in path or len(path) > MAX_PATH:
            raise OrkasError("bad_path", "Give a path as search_knowledge has given it.")
        path = await run_sync(self._in_full, path, abandon_on_cancel=True)
        return Plan(
            lambda _tell: run_sync(self._read, path, int(start), abandon_on_cancel=True), meanings_of(path)
        )

    def _in_full(self, path: str) -> str:
        """What fits no single document fails in `_read`, so that only a call that is allowed learns why."""
        if path.startswith("~/") and (home := self._environment.get("HOME")):
            path = os.path.realpath(home) + path[1:]
        if os.path.isabs(path := os.path.normpath(path)):
            return path
        files = self._knowledge.files_named(path, self._environment, self._policy)
        return files[0] if len(files) == 1 else path

    def _unresolved(self, ending: str) -> OrkasError:
        if files := self._knowledge.files_named(ending, self._environment, self._policy):
            named = ", ".join(files[:MAX_NAMESAKES])
            return OrkasError(
                "bad_path", f"{len(files):,} documents have that name. Give one in full: {named}"
            )
        message = f"No document's path ends in {ending}. Find it with search_knowledge."
        return OrkasError("not_in_knowledge", message)

    def _search(self, query: str) -> ToolResult:
        if not added(self._folders):
            note = "The knowledge base is empty. The user can add to it with `orkas kb add`."
            return ToolResult(json.dumps({"results": [], "note": note}))
        means = self._means()
        found = self._knowledge.search(query, RESULTS, self._environment, means, self._policy)

        def page(count: int) -> str:
            notes = list(dict.fromkeys(means.warnings))
            if count < len(found):
                notes.append(f"Only the best {count} fit here. A narrower query finds the others.")
            note = {"note": " ".join(notes)} if notes else {}
            return json.dumps(
                {**note, "results": [each.as_json() for each in found[:count]]}, ensure_ascii=False
            )

        return ToolResult(page(fitting_count(len(found), lambda count: cleaned_text(page(count)))))

    def _read(self, path: str, start: int) -> ToolResult:
        if not os.path.isabs(path):
            raise self._unresolved(path)
        text = self._knowledge.text_of(path, self._environment, self._means())
        page = page_in(text, start, None, PAGE_TOKENS)
        length = fitting_count(len(page), lambda count: cleaned_text(text[start : start + count]))
        return ToolResult(shown_page(text, page[:length]))


def document_names(folders: Folders, policy: Policy) -> list[str]:
    paths = added(folders) if policy.offers(SEARCH_KNOWLEDGE.name) else ()
    return [inert(os.path.basename(path)) for path in paths]
