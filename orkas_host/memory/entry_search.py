"""Search the memory's files, entry by entry."""

import hashlib
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

from orkas_host.base.atomic import staging_folder
from orkas_host.base.folders import Folders
from orkas_host.memory.entries import entries_of, lines_in
from orkas_host.memory.notes import memory_lock
from orkas_host.search.embedding import SearchOptions
from orkas_host.search.index import Hit, Index, Passage
from orkas_host.search.ranking import Weights

_WEIGHTS = Weights(meaning=0.5)


def search(
    folders: Folders, reader: str, files: Collection[Path], query: str, limit: int, options: SearchOptions
) -> list[Hit]:
    """Search `files`, which are the hits' sources. Each reader has an index, so nothing else is embedded."""
    if not any(file.exists() for file in files):
        return []
    with memory_lock(folders):
        return _search(Index(folders.search, f"memory-{reader}", _WEIGHTS), files, query, limit, options)


def search_without_index(folders: Folders, files: Collection[Path], query: str, limit: int) -> list[Hit]:
    """Search by words alone and keep no index, for a part of the memory that is turned off."""
    if not files:
        return []
    with staging_folder(folders) as folder:
        return _search(Index(folder, "memory", _WEIGHTS), files, query, limit, SearchOptions())


def _search(
    index: Index, files: Collection[Path], query: str, limit: int, options: SearchOptions
) -> list[Hit]:
    def sync_and_search() -> list[Hit]:
        versions = {str(file): _version_of(file) for file in files if file.exists()}
        index.sync(versions, _passages_of, SearchOptions())
        return index.search(query, limit, options)

    with closing(index):
        return index.run_with_recovery(sync_and_search)


def _version_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _passages_of(file: str) -> list[Passage]:
    return [Passage("", "", entry, entry) for entry in entries_of(lines_in(Path(file)))]
