"""The best BM25 matches in an FTS5 table, without scoring every row that holds a common word.

A word adds at most `idf * (k1 + 1)` to a row's score. Once some rows have been scored, the words
whose ceilings sum to less than the worst of the best cannot lift any other row past it, so only
rows that hold a rarer word need scoring. The result is the same as scoring them all.
"""

import math
import sqlite3
from collections.abc import Sequence
from itertools import accumulate

_K1 = 1.2  # Fixed in FTS5.
_FLOOR = 1e-6  # The idf that FTS5 gives a word found in half the rows or more.
_SCORE = "-bm25(texts, 8, 4, 1)"
_MIN_PREFIX = len('"abc"')


def best_rows(db: sqlite3.Connection, terms: Sequence[str], total: int, limit: int) -> list[int]:
    counts = dict(_counted(db, term) for term in terms)
    terms = sorted((term for term in counts if counts[term]), key=counts.__getitem__)
    if not terms:
        return []
    ceilings = [_ceiling(counts[term], total) for term in terms]
    rows_up_to = list(accumulate(counts[term] for term in terms))
    rare = next((n for n, rows in enumerate(rows_up_to, 1) if rows >= limit), len(terms))
    scored = _score(db, terms, rare, limit)
    to_beat = scored[-1][1] if len(scored) == limit else 0.0
    needed = next((n for n in range(rare, len(terms)) if sum(ceilings[n:]) < to_beat), len(terms))
    if needed > rare:
        scored = _score(db, terms, needed, limit)
    return [row for row, _ in scored]


def _counted(db: sqlite3.Connection, term: str) -> tuple[str, int]:
    """How many rows hold `term`. A word that none holds is tried as the start of a word."""
    [(rows,)] = db.execute("SELECT count(*) FROM texts WHERE texts MATCH ?", [term])
    if not rows and len(term) >= _MIN_PREFIX and not term.endswith("*"):
        return _counted(db, f"{term}*")
    return term, rows


def _ceiling(rows: int, total: int) -> float:
    return max(math.log((total - rows + 0.5) / (rows + 0.5)), _FLOOR) * (_K1 + 1)


def _score(db: sqlite3.Connection, terms: Sequence[str], rare: int, limit: int) -> list[tuple[int, float]]:
    """Score by all `terms` the rows that hold one of the first `rare`."""
    narrowing = "AND +rowid IN (SELECT rowid FROM texts WHERE texts MATCH :rare)" if rare < len(terms) else ""
    return db.execute(
        f"SELECT rowid, {_SCORE} AS score FROM texts WHERE texts MATCH :all {narrowing} "
        "ORDER BY score DESC, rowid LIMIT :limit",
        {"all": " OR ".join(terms), "rare": " OR ".join(terms[:rare]), "limit": limit},
    ).fetchall()
