"""The index of all connectors' tools."""

import hashlib
import json
import threading
from collections.abc import Iterator, Mapping

from orkas_host.base.folders import Folders
from orkas_host.base.names import CUSTOM
from orkas_host.connectors.tool_list import Definition, ToolList, file_of
from orkas_host.search.embedding import SearchOptions
from orkas_host.search.index import Index, Passage
from orkas_host.search.tokenizer import words_in_name

WEIGHTS = "4, 2, 1"
"""The tool's name, its description, and the names of its connector and its arguments."""

Found = tuple[str, Definition]


class ToolIndex:
    """Safe to share between threads."""

    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self._index = Index(folders.search, "tools", WEIGHTS)
        self._lock = threading.Lock()

    def search(
        self, among: Mapping[str, ToolList], query: str, limit: int, means: SearchOptions
    ) -> list[Found]:
        def search() -> list[Found]:
            stored = self._index.versions()
            others = {id: stored[id] for id in stored if file_of(self._folders, id).exists()}
            versions = others | {id: _version_of(listing) for id, listing in among.items()}
            self._index.sync(versions, lambda id: _passages(id, among.get(id)), SearchOptions())
            hits = self._index.search(words_in_name(query), limit, means, among.__contains__)
            return [
                (hit.source, tool)
                for hit in hits
                if (tool := among[hit.source].tools.get(json.loads(hit.data)))
            ]

        with self._lock:
            return self._index.attempt(search)

    def close(self) -> None:
        with self._lock:
            self._index.close()


def _version_of(listing: ToolList) -> str:
    return hashlib.sha256(json.dumps(listing.tools).encode()).hexdigest()


def _passages(id: str, listing: ToolList | None) -> Iterator[Passage]:
    for name, tool in listing.tools.items() if listing else ():
        rest = " ".join([id.removeprefix(CUSTOM), *tool["inputSchema"].get("properties", ())])
        about = f"{tool.get('title', '')} {tool.get('description', '')}".strip()
        yield Passage(
            words_in_name(name).replace("_", " "), about, words_in_name(rest), about, json.dumps(name)
        )
