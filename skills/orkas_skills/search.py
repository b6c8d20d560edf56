"""Full-text search over skills. The files are the truth: the index can be deleted at any time."""

import sqlite3
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Generic

from orkas_skills import manifest
from orkas_skills.errors import ManifestError, SkillError
from orkas_skills.names import normalise
from orkas_skills.ranking import Ranker
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Skill, T
from orkas_skills.words import indexable, terms_of

FORMAT = 1

_SCHEMA = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS versions (row INTEGER PRIMARY KEY, version BLOB NOT NULL);
CREATE VIRTUAL TABLE IF NOT EXISTS texts
    USING fts5(name, description, body, tokenize = 'porter unicode61 remove_diacritics 2');
"""


class Index(Generic[T]):
    """One audience's index. Several processes may share its file; one thread at a time may use it."""

    def __init__(self, folder: Path, audience: str) -> None:
        self._path = folder / f"{audience}-{FORMAT}.db"
        self._db: sqlite3.Connection | None = None
        self._synced: _Synced[T] | None = None

    def search(self, skills: SkillSet[T], query: str, limit: int) -> list[Skill[T]]:
        """The listed skills that best match `query`. One whose name it is comes first."""
        try:
            try:
                return self._search(skills, query, limit)
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorname == "SQLITE_BUSY":
                    raise
                self.close()
                self._path.unlink(missing_ok=True)
                return self._search(skills, query, limit)
        except sqlite3.Error as error:
            self.close()
            raise SkillError(
                "search_failed", f"Cannot use the search index {self._path}: {error}."
            ) from error

    def close(self) -> None:
        if self._db is not None:
            self._db.close()
        self._db = self._synced = None

    def _search(self, skills: SkillSet[T], query: str, limit: int) -> list[Skill[T]]:
        with self._connect() as db:
            db.execute("BEGIN IMMEDIATE")
            [(writes_by_others,)] = db.execute("PRAGMA data_version")
            if self._synced is None or self._synced.state != (skills, writes_by_others):
                self._synced = _Synced(db, skills, writes_by_others)
            return self._synced.search(query, limit)

    def _connect(self) -> sqlite3.Connection:
        if self._db is None:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._db = sqlite3.connect(self._path, timeout=60, check_same_thread=False)
            self._db.executescript(_SCHEMA)
        return self._db


class _Synced(Generic[T]):
    """The index, made to hold exactly the listed `skills`. Only those that changed are written."""

    def __init__(self, db: sqlite3.Connection, skills: SkillSet[T], writes_by_others: int) -> None:
        self.state = (skills, writes_by_others)
        self._rows: dict[int, Skill[T]] = {}
        self._named: dict[str, list[Skill[T]]] = defaultdict(list)
        stored = dict(db.execute("SELECT version, row FROM versions"))
        for skill in skills.listed:
            version = skill.manifest.digest + skill.qualified_id.encode()
            self._rows[stored.pop(version, None) or _add(db, skill, version)] = skill
            self._named[skill.name].append(skill)
        outdated = [(row,) for row in stored.values()]
        db.executemany("DELETE FROM texts WHERE rowid = ?", outdated)
        db.executemany("DELETE FROM versions WHERE row = ?", outdated)
        self._ranker = Ranker(db, len(self._rows))

    def search(self, query: str, limit: int) -> list[Skill[T]]:
        name = normalise(query)
        ranked = (self._rows[row] for row in self._ranker.best_rows(terms_of(query), limit))
        return [*self._named.get(name, ()), *(skill for skill in ranked if skill.name != name)][:limit]


def _add(db: sqlite3.Connection, skill: Skill[T], version: bytes) -> int:
    text = ""
    with suppress(ManifestError):  # Broken since it loaded: the next load will report that.
        text = manifest.read_text(skill.file)
    row = db.execute("INSERT INTO versions (version) VALUES (?)", [version]).lastrowid
    assert row is not None
    db.execute(
        "INSERT INTO texts (rowid, name, description, body) VALUES (?, ?, ?, ?)",
        [row, *map(indexable, (skill.name, skill.description, f"{skill.qualified_id}\n{text}"))],
    )
    return row
