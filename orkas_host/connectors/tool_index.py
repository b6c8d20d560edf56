"""Indexes the tools of all connectors for search."""

import json
import threading
from collections.abc import Iterator, Mapping

from orkas_host.base.folders import Folders
from orkas_host.base.names import short_name
from orkas_host.connectors.tool_list import Definition, ToolList, tool_list_path
from orkas_host.search.embedding import SearchOptions
from orkas_host.search.index import Index, Passage
from orkas_host.search.ranking import Weights
from orkas_host.search.tokenizer import split_name, with_split_names

WEIGHTS = Weights(name=2, about=2, body=1, meaning=0.65)
"""A tool's `about` is its description. Its body has the names of its connector and its arguments."""

ToolMatch = tuple[str, Definition]


class ToolIndex:
    """Threads may share one index."""

    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self._index = Index(folders.search, "tools", WEIGHTS)
        self._lock = threading.Lock()

    def search(
        self, tool_lists: Mapping[str, ToolList], query: str, limit: int, options: SearchOptions
    ) -> list[ToolMatch]:
        def search() -> list[ToolMatch]:
            stored = self._index.versions()
            others = {
                id: stored[id]
                for id in stored.keys() - tool_lists.keys()
                if tool_list_path(self._folders, id).exists()
            }
            versions = others | {id: tool_list.digest for id, tool_list in tool_lists.items()}
            self._index.sync(versions, lambda id: _passages(id, tool_lists.get(id)), SearchOptions())
            hits = self._index.search(query, limit, options, tool_lists.__contains__, with_split_names(query))
            found = ((hit.source, tool_lists[hit.source].tools.get(json.loads(hit.data))) for hit in hits)
            return [(id, tool) for id, tool in found if tool]

        with self._lock:
            return self._index.run_with_recovery(search)

    def close(self) -> None:
        with self._lock:
            self._index.close()


def _passages(id: str, tool_list: ToolList | None) -> Iterator[Passage]:
    for name, tool in tool_list.tools.items() if tool_list else ():
        keywords = with_split_names(" ".join([short_name(id), *tool["inputSchema"].get("properties", ())]))
        description = f"{tool.get('title', '')} {tool.get('description', '')}".strip()
        yield Passage(split_name(name), description, f"{name} {keywords}", description, json.dumps(name))
