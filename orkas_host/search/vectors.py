"""Find the passages that are nearest in meaning to a query.

Only each vector's signs are held in memory. They pick candidates, whose whole vectors give the order.
"""

import sqlite3
import time
from collections.abc import Callable, Container, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from orkas_host.search.embedding import Embedder, EmbeddingError, SearchOptions, Vector
from orkas_host.search.ranking import Scores, listed

BATCH = 32
CANDIDATES = 250
NAME_WEIGHT = 0.5
"""A name is embedded by itself, and added to its text's vector. In one text, it would drown the rest."""
MIN_COVERED = 0.9
"""With vectors for fewer passages, those would be favoured over the rest."""
MAX_CHARACTERS = 2000

RowFilter = Callable[[Sequence[int]], list[int]]
"""This returns those of the rows that the searcher may see, in their order."""

_WITH_VECTORS = "passages LEFT JOIN vectors ON vectors.digest = passages.digest AND model = ?"


class Vectors:
    """An instance is valid for as long as it is told of each change to the index."""

    def __init__(self, db: sqlite3.Connection, model: str) -> None:
        self.model = model
        self._db = db
        self._signs = _SignTable()
        self._missing: dict[int, None] = {}
        if db.execute("SELECT 1 FROM vectors WHERE model != ? LIMIT 1", [model]).fetchone():
            with db:
                db.execute("DELETE FROM vectors")
        self._load(db.execute(f"SELECT row, signs FROM {_WITH_VECTORS}", [model]).fetchall())

    @property
    def rows(self) -> Container[int]:
        """Return the rows that have a vector."""
        return self._signs.slots

    def update(self, removed: Sequence[int], added: Sequence[int]) -> None:
        for row in removed:
            self._missing.pop(row, None)
            self._signs.remove(row)
        self._load(self._select("row, signs", added))

    def complete(self, embedder: Embedder, options: SearchOptions, passages: int) -> bool:
        """Make the missing vectors. Return False if the time was up while too many were still missing."""
        deadline, total = time.monotonic() + options.seconds, len(self._missing)
        while self._missing and time.monotonic() < deadline:
            self._add(embedder, rows := [*islice(reversed(self._missing), BATCH)])
            self.update(rows, rows)
            options.report_progress("Embedding passages", total - len(self._missing), total)
        return len(self._missing) <= (1 - MIN_COVERED) * passages

    def nearest(self, embedder: Embedder, query: str, limit: int, row_filter: RowFilter) -> Scores:
        """Return the nearest rows. All are filtered only if one of the best is hidden, which is rare."""
        [given] = embedder.embed([query[:MAX_CHARACTERS]])
        if given is None or not self._signs.slots:
            return {}
        rows, distances = self._signs.distances_to(target := _unit(given))
        near = rows[np.argpartition(distances, CANDIDATES)[:CANDIDATES]] if len(rows) > CANDIDATES else rows
        if row_filter([*(best := self._best(near.tolist(), target, limit))]) == [*best]:
            return best
        return self._best(_first_kept(rows[np.argsort(distances, kind="stable")], row_filter), target, limit)

    def _best(self, rows: Sequence[int], target: NDArray[np.float32], limit: int) -> Scores:
        found = self._select("row, vector", sorted(rows), "length(vector)")
        if any(len(vector) != 2 * len(target) for _, vector in found):
            message = "its vectors have changed in size. Choose it again with `orkas embeddings use`"
            raise EmbeddingError(message)
        whole = np.frombuffer(b"".join(vector for _, vector in found), np.float16).reshape(-1, len(target))
        similarities = np.einsum("ij,j", whole.astype(np.float32), target)
        best = np.argsort(-similarities, kind="stable")[:limit]
        return {found[at][0]: float(similarities[at]) for at in best}

    def _add(self, embedder: Embedder, rows: Sequence[int]) -> None:
        found = self._select("passages.digest, name, text", rows, "signs IS NULL")
        parts = {digest: _parts_of(name, text) for digest, name, text in found}
        texts = [*dict.fromkeys(text for each in parts.values() for text in each)]
        made = dict(zip(texts, embedder.embed(texts) if texts else (), strict=True))
        with self._db:
            self._db.executemany(
                "INSERT OR REPLACE INTO vectors VALUES (?, ?, ?, ?)",
                [(digest, self.model, *_blobs(*map(made.get, each))) for digest, each in parts.items()],
            )

    def _select(self, columns: str, rows: Sequence[int], condition: str = "1") -> list[Any]:
        query = f"SELECT {columns} FROM {_WITH_VECTORS} WHERE row IN ({listed(rows)}) AND {condition}"
        return self._db.execute(query, [self.model]).fetchall()

    def _load(self, found: Sequence[tuple[int, bytes | None]]) -> None:
        self._missing.update({row: None for row, signs in found if signs is None})
        self._signs.add({row: signs for row, signs in found if signs})


class _SignTable:
    """Each row's signs are in one column, so that each comparison runs over one array."""

    def __init__(self) -> None:
        self.slots: dict[int, int] = {}
        self._rows = np.zeros(0, np.int64)
        self._signs = np.zeros((0, 0), np.uint64)

    def add(self, signs: Mapping[int, bytes]) -> None:
        words = len(self._signs) or len(next(iter(signs.values()), b"")) // 8
        if not (signs := {row: each for row, each in signs.items() if len(each) == 8 * words}):
            return
        start, end = len(self.slots), len(self.slots) + len(signs)
        if end > len(self._rows):
            room = end + end // 4 - len(self._rows)
            self._rows = np.pad(self._rows, (0, room))
            self._signs = np.pad(self._signs, ((0, words - len(self._signs)), (0, room)))
        self._rows[start:end] = [*signs]
        self._signs[:, start:end] = np.frombuffer(b"".join(signs.values()), np.uint64).reshape(-1, words).T
        self.slots.update(zip(signs, range(start, end), strict=True))

    def remove(self, row: int) -> None:
        """Remove a row, if it is here. The last one takes its slot."""
        if (slot := self.slots.pop(row, None)) is not None and slot < (last := len(self.slots)):
            self._rows[slot], self._signs[:, slot] = self._rows[last], self._signs[:, last]
            self.slots[int(self._rows[slot])] = slot

    def distances_to(self, target: NDArray[np.float32]) -> tuple[NDArray[np.int64], NDArray[np.uint16]]:
        """Return the rows, and how many of each one's signs differ from those of `target`."""
        distances = np.zeros(used := len(self.slots), np.uint16)
        for part, own in zip(self._signs, _signs_of(target), strict=False):
            distances += np.bitwise_count(part[:used] ^ own)
        return self._rows[:used], distances


def _parts_of(name: str, text: str) -> list[str]:
    return [part[:MAX_CHARACTERS] for part in (text, name) if part.strip()]


def _blobs(text: Vector | None = None, name: Vector | None = None) -> tuple[bytes, bytes]:
    """Return a passage's signs and its vector, which are empty if the model cannot read its text."""
    if text is None:
        return b"", b""
    vector = _unit(text)
    if name is not None and len(name) == len(text):
        vector = _unit(vector + NAME_WEIGHT * _unit(name))
    return _signs_of(vector).tobytes(), vector.astype(np.float16).tobytes()


def _first_kept(rows: NDArray[np.int64], row_filter: RowFilter) -> list[int]:
    found: list[int] = []
    for at in range(0, len(rows), CANDIDATES):
        found += row_filter(rows[at : at + CANDIDATES].tolist())
        if len(found) >= CANDIDATES:
            break
    return found


def _unit(vector: ArrayLike) -> NDArray[np.float32]:
    array = np.nan_to_num(np.asarray(vector, np.float32))
    return array / (np.linalg.norm(array) or np.float32(1))


def _signs_of(vector: NDArray[np.float32]) -> NDArray[np.uint64]:
    return np.packbits(np.pad(vector > 0, (0, -len(vector) % 64))).view(np.uint64)
