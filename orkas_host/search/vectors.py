"""Find the passages that are nearest in meaning to a query.

Only each vector's signs are held in memory. They pick candidates, whose whole vectors give the order.
"""

import sqlite3
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orkas_host.search.embedding import Embedder, EmbeddingError, SearchOptions, Vector

BATCH = 32
CANDIDATES = 400
MIN_SIMILARITY = 0.2
"""There is a minimum because something is always nearest, even to nonsense."""
MIN_COVERED = 0.9
"""With vectors for fewer passages, those would be favoured over the rest."""
MAX_CHARACTERS = 2000

RowFilter = Callable[[Sequence[int]], list[int]]
"""This returns those of the rows that the searcher may see, in their order."""

_SIGNS = "SELECT row, signs FROM passages JOIN vectors USING (digest) WHERE length(signs) AND model = ?"
_MISSING = """
SELECT min(row) FROM passages WHERE digest NOT IN (SELECT digest FROM vectors) GROUP BY digest ORDER BY 1
"""


class Vectors:
    """An instance is valid for as long as nothing else changes the index."""

    def __init__(self, db: sqlite3.Connection, model: str, total: int) -> None:
        self.model = model
        self._db = db
        self._total = total
        self._signs: tuple[NDArray[np.int64], NDArray[np.uint64]] | None = None
        if db.execute("SELECT 1 FROM vectors WHERE model != ? LIMIT 1", [model]).fetchone():
            with db:
                db.execute("DELETE FROM vectors")
        self._missing = [row for (row,) in db.execute(_MISSING)]

    def complete(self, embedder: Embedder, options: SearchOptions) -> bool:
        """Make the missing vectors. Return False if the time was up while too many were still missing."""
        deadline, total = time.monotonic() + options.seconds, len(self._missing)
        while self._missing and time.monotonic() < deadline:
            self._add(embedder, self._missing[-BATCH:])
            del self._missing[-BATCH:]
            self._signs = None
            options.report_progress("Embedding passages", total - len(self._missing), total)
        return len(self._missing) <= (1 - MIN_COVERED) * self._total

    def nearest(self, embedder: Embedder, query: str, limit: int, row_filter: RowFilter) -> list[int]:
        """Return the nearest rows. All are filtered only if one of the best is hidden, which is rare."""
        [given] = embedder.embed([query[:MAX_CHARACTERS]])
        rows, signs = self._signs = self._signs or self._load()
        if given is None or not len(rows):
            return []
        distances = _distances(signs, target := _unit(given))
        near = rows[np.argpartition(distances, CANDIDATES)[:CANDIDATES]] if len(rows) > CANDIDATES else rows
        if row_filter(best := self._best(near.tolist(), target, limit)) == best:
            return best
        return self._best(_first_kept(rows[np.argsort(distances, kind="stable")], row_filter), target, limit)

    def _best(self, rows: Sequence[int], target: NDArray[np.float32], limit: int) -> list[int]:
        found = self._select("row, vector", "JOIN vectors USING (digest)", sorted(rows))
        if any(len(vector) != 2 * len(target) for _, vector in found):
            message = "its vectors have changed in size. Choose it again with `orkas embeddings use`"
            raise EmbeddingError(message)
        whole = np.frombuffer(b"".join(vector for _, vector in found), np.float16).reshape(-1, len(target))
        similarities = np.einsum("ij,j", whole.astype(np.float32), target)
        best = np.argsort(-similarities, kind="stable")[:limit]
        return [found[at][0] for at in best if similarities[at] >= MIN_SIMILARITY]

    def _add(self, embedder: Embedder, rows: Sequence[int]) -> None:
        found = self._select("digest, name || ': ' || text", "", rows)
        made = embedder.embed([text[:MAX_CHARACTERS] for _, text in found]) if found else ()
        units = (None if each is None else _unit(each) for each in made)
        blobs = (
            (b"", b"") if each is None else (_signs_of(each).tobytes(), each.astype(np.float16).tobytes())
            for each in units
        )
        with self._db:
            self._db.executemany(
                "INSERT OR REPLACE INTO vectors VALUES (?, ?, ?, ?)",
                [(digest, self.model, *pair) for (digest, _), pair in zip(found, blobs, strict=True)],
            )

    def _select(self, columns: str, join: str, rows: Sequence[int]) -> list[Any]:
        listed = ",".join(map(str, rows))
        return self._db.execute(f"SELECT {columns} FROM passages {join} WHERE row IN ({listed})").fetchall()

    def _load(self) -> tuple[NDArray[np.int64], NDArray[np.uint64]]:
        """Load rows and signs. The signs are transposed, so that each comparison runs over one array."""
        found = self._db.execute(_SIGNS, [self.model]).fetchall()
        found = [each for each in found if len(each[1]) == len(found[0][1])]
        signs = np.frombuffer(b"".join(each for _, each in found), np.uint64)
        shape = (len(found), -1) if found else (1, 0)
        return np.array([row for row, _ in found], np.int64), signs.reshape(shape).T.copy()


def _distances(signs: NDArray[np.uint64], target: NDArray[np.float32]) -> NDArray[np.uint16]:
    distances = np.zeros(signs.shape[1], np.uint16)
    for part, own in zip(signs, _signs_of(target), strict=False):
        distances += np.bitwise_count(part ^ own)
    return distances


def _first_kept(rows: NDArray[np.int64], row_filter: RowFilter) -> list[int]:
    found: list[int] = []
    for at in range(0, len(rows), CANDIDATES):
        found += row_filter(rows[at : at + CANDIDATES].tolist())
        if len(found) >= CANDIDATES:
            break
    return found


def _unit(vector: Vector) -> NDArray[np.float32]:
    array = np.nan_to_num(np.asarray(vector, np.float32))
    return array / (np.linalg.norm(array) or np.float32(1))


def _signs_of(vector: NDArray[np.float32]) -> NDArray[np.uint64]:
    return np.packbits(np.pad(vector > 0, (0, -len(vector) % 64))).view(np.uint64)
