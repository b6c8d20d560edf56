"""Index passages in SQLite. Their sources are the truth, so the file can be deleted at any time."""

import hashlib
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from orkas_host.search.embedding import Embedder, EmbeddingError, SearchOptions
from orkas_host.search.fusion import FUSED_ROWS, fuse
from orkas_host.search.ranking import FTS_SCHEMA, Ranker, Scores, Weights, listed
from orkas_host.search.tokenizer import indexable, terms_of
from orkas_skills.errors import SkillError

if TYPE_CHECKING:
    from orkas_host.search.vectors import RowFilter, Vectors

T = TypeVar("T")

FORMAT = 3
BATCH_SECONDS = 0.2

_SCHEMA = f"""
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS sources (key BLOB PRIMARY KEY, version TEXT NOT NULL, problem TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS passages (row INTEGER PRIMARY KEY, source BLOB, name, text, data, digest BLOB);
CREATE INDEX IF NOT EXISTS by_source ON passages (source);
CREATE TABLE IF NOT EXISTS vectors (digest BLOB PRIMARY KEY, model TEXT, signs BLOB, vector BLOB);
CREATE INDEX IF NOT EXISTS by_digest ON passages (digest);
CREATE TABLE IF NOT EXISTS dropped (digest BLOB);
{FTS_SCHEMA}
"""


@dataclass(frozen=True)
class Passage:
    """Its words are those of `name`, `about` and `body`, and its meaning is that of `name` and `text`."""

    name: str
    about: str
    body: str
    text: str
    data: str = ""


@dataclass(frozen=True)
class Hit:
    source: str
    text: str
    data: str


class UnreadableError(Exception):
    """The reason is kept with the source, which is not tried again until it changes."""


Load = Callable[[str], Iterable[Passage]]


class Index:
    """Processes may share its file. One thread at a time may use it, within `run_with_recovery` alone."""

    def __init__(self, folder: Path, name: str, weights: Weights) -> None:
        self.path = folder / f"{name}-{FORMAT}.db"
        self._older = [folder / f"{name}-{older}.db" for older in range(1, FORMAT)]
        self._weights = weights
        self._connection: sqlite3.Connection | None = None
        self._inode = self._writes_by_others = 0
        self._synced: Mapping[str, str] | None = None
        self._cached_versions: dict[str, str] | None = None
        self._cached_ranker: Ranker | None = None
        self._vectors: Vectors | None = None

    def run_with_recovery(self, work: Callable[[], T]) -> T:
        """Run `work` with the index open. A damaged index is deleted, and the work is done again."""
        try:
            try:
                self._open()
                return work()
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorname in ("SQLITE_BUSY", "SQLITE_FULL"):
                    raise
                self.delete()
                self._open()
                return work()
        except sqlite3.Error as error:
            self.close()
            raise SkillError("search_failed", f"Cannot use the search index {self.path}: {error}.") from error

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None
        self._clear_caches()

    def delete(self) -> None:
        self.close()
        for suffix in ("", "-journal"):
            Path(f"{self.path}{suffix}").unlink(missing_ok=True)

    def sync(self, versions: Mapping[str, str], load: Load, options: SearchOptions) -> int:
        """Index these sources and no others. Return how many are left out because the time was up."""
        if versions is self._synced:
            return 0
        stored = self.versions()
        changed = {key for key, _ in stored.items() ^ versions.items()}
        self.drop([key for key in changed if key in stored])
        new, batch = [*filter(changed.__contains__, versions)], []
        started = written = time.monotonic()
        for done, key in enumerate(new, 1):
            batch.append((key, versions[key], _loaded(load, key)))
            if (now := time.monotonic()) > written + BATCH_SECONDS or done == len(new):
                self._store(batch)
                batch, written = [], time.monotonic()
                options.report_progress("Reading files", done, len(new))
                if now > started + options.seconds and done < len(new):
                    return len(new) - done
        self._delete_unused_vectors()  # This comes last, so that a changed source keeps the vectors it can.
        self._synced = versions
        return 0

    def drop(self, keys: Sequence[str]) -> None:
        if keys:
            with self._db:
                removed = [row for key in keys for row in self._delete(os.fsencode(key))]
            self._update_caches(dict.fromkeys(keys), removed, [])

    def compact(self) -> None:
        """Leave nothing in the file of what has been dropped."""
        with self._db:
            self._db.execute("INSERT INTO texts (texts) VALUES ('optimize')")
        self._db.execute("VACUUM")

    def versions(self) -> Mapping[str, str]:
        if self._cached_versions is None:
            stored = self._db.execute("SELECT key, version FROM sources")
            self._cached_versions = {os.fsdecode(key): version for key, version in stored}
        return self._cached_versions

    def problems(self) -> dict[str, str]:
        query = "SELECT key, problem FROM sources WHERE problem != '' ORDER BY key"
        return {os.fsdecode(key): problem for key, problem in self._db.execute(query)}

    def sizes(self) -> dict[str, int]:
        """Return each source's number of passages."""
        query = "SELECT source, count(*) FROM passages GROUP BY source"
        return {os.fsdecode(key): number for key, number in self._db.execute(query)}

    def text_of(self, source: str) -> str:
        query = "SELECT text FROM passages WHERE source = ? ORDER BY row"
        return "".join(text for (text,) in self._db.execute(query, [os.fsencode(source)]))

    def embed(self, options: SearchOptions) -> bool:
        """Make the vectors that are missing, and return whether there are enough to use."""
        if not (embedder := options.embedder) or not self._ranker().total:
            return False
        try:
            if self._vectors_by(embedder).complete(embedder, options, self._ranker().total):
                return True
            options.warnings.append("Only words were matched, since the vectors are still being made.")
        except EmbeddingError as error:
            options.warnings.append(_failure_warning(error))
        return False

    def search(
        self,
        query: str,
        limit: int,
        options: SearchOptions,
        keep: Callable[[str], bool] = lambda _source: True,
        spelled_out: str = "",
    ) -> list[Hit]:
        """Return hits, best first. A greater `limit` only adds to the end, so that pages fit together.

        If `spelled_out` is given, its words are matched in place of the query's. The model reads the query.
        """
        terms, row_filter = terms_of(spelled_out or query), partial(self._filter_rows, cache(keep))
        by_meaning = self._nearest(query, options, row_filter) if terms and self.embed(options) else {}
        by_words = self._best_by_words(terms, max(limit, FUSED_ROWS) if by_meaning else limit, row_filter)
        fused = self._fuse(terms, by_words, by_meaning) if by_meaning else []
        hits = self._hits([*dict.fromkeys([*fused, *by_words])][:limit])
        return [hit for hit in hits if keep(hit.source)]  # Another process may have reused a row meanwhile.

    @property
    def _db(self) -> sqlite3.Connection:
        assert self._connection
        return self._connection

    def _open(self) -> None:
        if self._inode != _inode_of(self.path):
            self.close()
        if self._connection is None:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            for older in self._older:  # It would keep text that the user removes later.
                older.unlink(missing_ok=True)
            self._connection = sqlite3.connect(
                self.path, 60, isolation_level="IMMEDIATE", check_same_thread=False
            )
            self._db.executescript(_SCHEMA)
            self._inode = _inode_of(self.path)
        self._check_for_other_writers()

    def _check_for_other_writers(self) -> None:
        [(writes,)] = self._db.execute("PRAGMA data_version")
        if writes != self._writes_by_others:
            self._writes_by_others = writes
            self._clear_caches()

    def _clear_caches(self) -> None:
        self._synced = self._cached_versions = self._cached_ranker = self._vectors = None

    def _update_caches(
        self, versions: Mapping[str, str | None], removed: Sequence[int], added: Sequence[int]
    ) -> None:
        """Apply a committed change to what is held in memory. A source without a version is gone."""
        self._check_for_other_writers()
        self._synced = None
        if self._cached_versions is not None:
            for key, version in versions.items():
                if version is None:
                    self._cached_versions.pop(key, None)
                else:
                    self._cached_versions[key] = version
        if self._cached_ranker:
            total = self._cached_ranker.total - len(removed) + len(added)
            self._cached_ranker = Ranker(self._db, total, self._weights)
        if self._vectors:
            self._vectors.update(removed, added)

    def _ranker(self) -> Ranker:
        if self._cached_ranker is None:
            [(total,)] = self._db.execute("SELECT count(*) FROM passages")
            self._cached_ranker = Ranker(self._db, total, self._weights)
        return self._cached_ranker

    def _vectors_by(self, embedder: Embedder) -> "Vectors":
        from orkas_host.search.vectors import Vectors  # It imports numpy.

        if self._vectors is None or self._vectors.model != embedder.name:
            self._vectors = Vectors(self._db, embedder.name)
        return self._vectors

    def _filter_rows(self, keep: Callable[[str], bool], rows: Sequence[int]) -> list[int]:
        query = f"SELECT row, source FROM passages WHERE row IN ({listed(rows)})"
        kept = {row for row, key in self._db.execute(query) if keep(os.fsdecode(key))}
        return [row for row in rows if row in kept]

    def _best_by_words(self, terms: Sequence[str], limit: int, row_filter: "RowFilter") -> Scores:
        wanted = limit
        while True:
            best = self._ranker().best_rows(terms, wanted)
            if len(rows := row_filter([*best])) >= limit or len(best) < wanted:
                return {row: best[row] for row in rows}
            wanted *= 4

    def _fuse(self, terms: Sequence[str], by_words: Scores, by_meaning: Scores) -> list[int]:
        assert self._vectors
        best = dict(islice(by_words.items(), FUSED_ROWS))
        complete = self._ranker().holding_all(terms, best)
        return fuse(best, by_meaning, self._weights.meaning, complete=complete, embedded=self._vectors.rows)

    def _nearest(self, query: str, options: SearchOptions, row_filter: "RowFilter") -> Scores:
        embedder = options.embedder
        assert embedder
        try:
            return self._vectors_by(embedder).nearest(embedder, _storable(query), FUSED_ROWS, row_filter)
        except EmbeddingError as error:
            options.warnings.append(_failure_warning(error))
            return {}

    def _hits(self, rows: Sequence[int]) -> list[Hit]:
        query = f"SELECT row, source, text, data FROM passages WHERE row IN ({listed(rows)})"
        found = {row: Hit(os.fsdecode(key), text, data) for row, key, text, data in self._db.execute(query)}
        return [found[row] for row in rows if row in found]

    def _store(self, batch: Sequence[tuple[str, str, Sequence[Passage] | str]]) -> None:
        removed, added = [], []
        with self._db:
            for name, version, loaded in batch:
                removed += self._delete(key := os.fsencode(name))  # Another process may have been quicker.
                problem, passages = (_storable(loaded), ()) if isinstance(loaded, str) else ("", loaded)
                self._db.execute("INSERT INTO sources VALUES (?, ?, ?)", [key, version, problem])
                added += [self._add(key, passage) for passage in passages]
        self._update_caches({name: version for name, version, _ in batch}, removed, added)

    def _add(self, key: bytes, passage: Passage) -> int:
        name, about, body, text, data = map(_storable, vars(passage).values())
        digest = hashlib.sha256(f"{name}\0{text}".encode()).digest()[:16]
        values = [key, name, text, data, digest]
        row = self._db.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?)", values).lastrowid
        assert row
        self._db.execute(
            "INSERT INTO texts (rowid, name, about, body) VALUES (?, ?, ?, ?)",
            [row, *map(indexable, (name, about, body))],
        )
        return row

    def _delete(self, key: bytes) -> list[int]:
        """Delete a source, and return its passages' rows."""
        self._db.execute("DELETE FROM sources WHERE key = ?", [key])
        rows = [row for (row,) in self._db.execute("SELECT row FROM passages WHERE source = ?", [key])]
        if rows:
            self._db.execute(f"DELETE FROM texts WHERE rowid IN ({listed(rows)})")
            self._db.execute("INSERT INTO dropped SELECT digest FROM passages WHERE source = ?", [key])
            self._db.execute("DELETE FROM passages WHERE source = ?", [key])
        return rows

    def _delete_unused_vectors(self) -> None:
        if self._db.execute("SELECT 1 FROM dropped LIMIT 1").fetchone():
            unused = "SELECT digest FROM dropped LEFT JOIN passages USING (digest) WHERE row IS NULL"
            with self._db:
                self._db.execute(f"DELETE FROM vectors WHERE digest IN ({unused})")
                self._db.execute("DELETE FROM dropped")


def _loaded(load: Load, key: str) -> Sequence[Passage] | str:
    try:
        return [*load(key)]
    except UnreadableError as error:
        return str(error)


def _failure_warning(error: EmbeddingError) -> str:
    return f"Only words were matched, since the embedding model has failed: {error}."


def _storable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()


def _inode_of(path: Path) -> int:
    with suppress(FileNotFoundError):
        return path.stat().st_ino
    return 0
