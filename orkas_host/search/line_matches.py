"""Find where in a passage a query matches best, with words matched as the index matches them."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing

from orkas_host.search.ranking import FTS_SCHEMA, Ranker, Weights
from orkas_host.search.tokenizer import indexable, terms_of


def best_line(lines: Sequence[str], query: str) -> int:
    """Return the index of the best line, or 0 if none holds a word of `query`."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(FTS_SCHEMA)
        db.executemany("INSERT INTO texts (rowid, body) VALUES (?, ?)", enumerate(map(indexable, lines)))
        return next(iter(Ranker(db, len(lines), Weights()).best_rows(terms_of(query), 1)), 0)
