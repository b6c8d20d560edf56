"""Find the best BM25 matches in an FTS5 table, without scoring every row that holds a common word.

A word adds at most `idf * (k1 + 1)` to a row's score. Once some rows have been scored, the words
whose ceilings sum to less than the worst of the best cannot lift any other row past it, so only
rows that hold a rarer word need scoring. The result is the same as scoring them all.

FTS5 gives next to no weight to a word that half the rows hold, and little to one in an eighth, yet such
words cost the most. The first kind, and in a large table the second, only order the rows that hold none of
the other words, and those rows come last.
"""

import math
import sqlite3
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, islice
from operator import itemgetter

FTS_SCHEMA = """
CREATE VIRTUAL TABLE IF NOT EXISTS texts
    USING fts5(name, about, body, tokenize = 'porter unicode61 remove_diacritics 2');
"""

_K1 = 1.2  # FTS5 fixes this.
_MIN_IDF = 1e-6  # FTS5 gives this idf to a word found in half the rows or more.
_FEW_ROWS = 500
_MIN_PREFIX = len('"abc"')

Scores = dict[int, float]
"""This maps rows to their scores, best first."""


@dataclass(frozen=True)
class Weights:
    """These weigh a word in a passage's name, in its `about` and in its body."""

    name: float = 1
    about: float = 1
    body: float = 1
    meaning: float = 0.5
    """This is the model's share of a score, and words have the rest. Short texts gain most from a model."""

    @property
    def bm25(self) -> str:
        return f"bm25(texts, {self.name}, {self.about}, {self.body})"


class Ranker:
    """A ranker is valid for as long as the table, of `total` rows, does not change."""

    def __init__(self, db: sqlite3.Connection, total: int, weights: Weights) -> None:
        self._db = db
        self._weights = weights
        self._common_from = min(total / 2, max(total / 8, _FEW_ROWS))
        self.total = total
        self._cached_count = lru_cache(maxsize=4096)(self._count)

    def best_rows(self, terms: Sequence[str], limit: int) -> Scores:
        """Return the best rows. A greater `limit` only adds to the end, so that pages fit together."""
        limit = min(limit, self.total)
        rarest_first = sorted(map(self._cached_count, terms), key=itemgetter(1))
        counts = {term: rows for term, rows in rarest_first if rows}
        distinctive = self._distinctive(counts)
        common = {term: rows for term, rows in counts.items() if term not in distinctive}
        scores = self._best(distinctive or common, limit)
        if distinctive and len(scores) < limit:
            for row in self._best(common, limit):
                scores.setdefault(row, 0)
        return dict(islice(scores.items(), limit))

    def holding_all(self, terms: Sequence[str], rows: Collection[int]) -> Collection[int]:
        """Return those of `rows`, which `best_rows` has given, that hold every distinctive term."""
        counts = dict(map(self._cached_count, terms))
        if not all(counts.values()):
            return ()
        if len(counts) == 1:
            return rows
        query = f"SELECT rowid FROM texts WHERE texts MATCH ? AND +rowid IN ({listed(rows)})"
        needed = " AND ".join(self._distinctive(counts) or counts)
        return {row for (row,) in self._db.execute(query, [needed])}

    def _distinctive(self, counts: Mapping[str, int]) -> dict[str, int]:
        return {term: rows for term, rows in counts.items() if rows < self._common_from}

    def _best(self, counts: Mapping[str, int], limit: int) -> Scores:
        """Return the best rows for the terms in `counts`, which has the rarest first."""
        terms = list(counts)
        if not terms:
            return {}
        rows_up_to = accumulate(counts[term] for term in terms)
        rare = next((n for n, rows in enumerate(rows_up_to, 1) if rows >= limit), len(terms))
        scored = self._score(terms, rare, limit)
        to_beat = scored[-1][1] if len(scored) == limit else 0.0
        ceilings = [self._ceiling(counts[term]) for term in terms]
        needed = next((n for n in range(rare, len(terms)) if sum(ceilings[n:]) < to_beat), len(terms))
        if needed > rare:
            scored = self._score(terms, needed, limit)
        return dict(scored)

    def _count(self, term: str) -> tuple[str, int]:
        """Count the rows that hold `term`. A word that none holds is tried as a prefix."""
        [(rows,)] = self._db.execute("SELECT count(*) FROM texts WHERE texts MATCH ?", [term])
        if not rows and len(term) >= _MIN_PREFIX and not term.endswith("*"):
            return self._count(f"{term}*")
        return term, rows

    def _ceiling(self, rows: int) -> float:
        return max(math.log((self.total - rows + 0.5) / (rows + 0.5)), _MIN_IDF) * (_K1 + 1)

    def _score(self, terms: Sequence[str], rare: int, limit: int) -> list[tuple[int, float]]:
        """Score by all `terms` the rows that hold one of the first `rare`."""
        narrowing = "AND +rowid IN (SELECT rowid FROM texts WHERE texts MATCH :rare)"
        return self._db.execute(
            f"SELECT rowid, -{self._weights.bm25} AS score FROM texts WHERE texts MATCH :all "
            f"{narrowing if rare < len(terms) else ''} ORDER BY score DESC, rowid LIMIT :limit",
            {"all": " OR ".join(terms), "rare": " OR ".join(terms[:rare]), "limit": limit},
        ).fetchall()


def listed(rows: Iterable[int]) -> str:
    """Return `rows` as a list in SQL, which can be longer than SQLite allows a list of parameters to be."""
    return ",".join(map(str, rows))
