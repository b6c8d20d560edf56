"""Searching the memory's files, entry by entry."""

import hashlib
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

from orkas_host.base.folders import Folders
from orkas_host.memory.books import changing
from orkas_host.memory.pages import entries_of, lines_in
from orkas_skills.retrieval.embedding import Means
from orkas_skills.retrieval.index import Hit, Index, Passage

INDEX = "memory"


def search(folders: Folders, among: Collection[Path], query: str, limit: int, means: Means) -> list[Hit]:
    """Each hit's source is its file."""
    wanted = {str(file) for file in among if file.exists()}
    if not wanted:
        return []
    with changing(folders), closing(Index(folders.search, INDEX, "0, 0, 1")) as index:

        def searched() -> list[Hit]:
            others = {file: version for file, version in index.versions().items() if Path(file).exists()}
            index.sync(others | {file: _version_of(file) for file in wanted}, _passages_of, Means())
            return index.search(query, limit, means, wanted.__contains__)

        return index.attempt(searched)


def _version_of(file: str) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


def _passages_of(file: str) -> list[Passage]:
    return [Passage("", "", entry, entry) for entry in entries_of(lines_in(Path(file)))]
