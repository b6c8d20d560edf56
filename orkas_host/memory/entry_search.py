"""Searching the memory's files, entry by entry."""

import hashlib
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

from orkas_host.base.atomic import staged
from orkas_host.base.folders import Folders
from orkas_host.memory.entries import entries_of, lines_in
from orkas_host.memory.notes import changing
from orkas_host.search.embedding import SearchOptions
from orkas_host.search.index import Hit, Index, Passage

_WEIGHTS = "0, 0, 1"


def search(
    folders: Folders, reader: str, among: Collection[Path], query: str, limit: int, means: SearchOptions
) -> list[Hit]:
    """Each hit's source is its file. Each reader has an index, so that only `among` is ever embedded."""
    if not any(file.exists() for file in among):
        return []
    with changing(folders):
        return _search(Index(folders.search, f"memory-{reader}", _WEIGHTS), among, query, limit, means)


def search_in_passing(folders: Folders, among: Collection[Path], query: str, limit: int) -> list[Hit]:
    """For what is turned off: by words alone, and no copy stays."""
    if not among:
        return []
    with staged(folders) as folder:
        return _search(Index(folder, "memory", _WEIGHTS), among, query, limit, SearchOptions())


def _search(index: Index, among: Collection[Path], query: str, limit: int, means: SearchOptions) -> list[Hit]:
    def searched() -> list[Hit]:
        index.sync(
            {str(file): _version_of(file) for file in among if file.exists()}, _passages_of, SearchOptions()
        )
        return index.search(query, limit, means)

    with closing(index):
        return index.attempt(searched)


def _version_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _passages_of(file: str) -> list[Passage]:
    return [Passage("", "", entry, entry) for entry in entries_of(lines_in(Path(file)))]
