"""Keep all checkpoints in one SQLite file, so that no content is stored twice.

`files` is each workspace as it was last scanned. A checkpoint is one turn's rows of `changes`.
"""

import json
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from orkas_host.base.atomic import delete_tree
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.base.locks import locked
from orkas_host.conversations.checkpoints.encryption import Cipher
from orkas_host.conversations.checkpoints.scan import ScannedFile
from orkas_host.conversations.checkpoints.versions import FileChange, FileVersion

FORMAT = 1

_FILE = "checkpoints.db"
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
BEGIN;
CREATE TABLE key_check (data BLOB);
CREATE TABLE contents (digest TEXT PRIMARY KEY, data BLOB);
CREATE TABLE files (
    workspace, path, mode, size, mtime, digest TEXT, stamp, PRIMARY KEY (workspace, path)
) WITHOUT ROWID;
CREATE TABLE checkpoints (id PRIMARY KEY, conversation, workspace, used_at);
CREATE TABLE changes (
    checkpoint REFERENCES checkpoints ON DELETE CASCADE, path, before, after, is_certain, digest TEXT
);
CREATE INDEX changes_by_checkpoint ON changes (checkpoint);
CREATE TABLE recordings (
    id PRIMARY KEY, checkpoint REFERENCES checkpoints ON DELETE CASCADE, file, started
);
PRAGMA user_version = {FORMAT};
"""


class Recording(NamedTuple):
    """While a recording is open, a workspace's changes go to its checkpoint. It outlasts a killed host."""

    id: str
    checkpoint: str
    file: str
    """If this is not empty, only changes to this path and the folders above it count."""
    started: int
    """This time is in nanoseconds, like an mtime."""


@contextmanager
def open_database(folders: Folders) -> Iterator["CheckpointDatabase"]:
    """Open the database for one transaction. A lock keeps scans from overlapping."""
    path = ensure_private_folder(folders.checkpoints) / _FILE
    try:
        with locked(folders.locks / "checkpoints"):
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
            with closing(sqlite3.connect(path)) as connection, connection:
                _prepare(connection, str(path), cipher := Cipher(folders))
                yield CheckpointDatabase(connection, cipher)
    except sqlite3.OperationalError as error:
        raise OrkasError("checkpoint_failed", f"{path} cannot be used: {error}.") from error
    except sqlite3.DatabaseError as error:
        message = f"{path} is damaged ({error}). Move it away to start without checkpoints."
        raise OrkasError("damaged_state", message) from error


def remove_checkpoints(folders: Folders, conversation: str) -> None:
    for copies in folders.undone.glob(f"{conversation}-*"):
        delete_tree(copies)
    if (folders.checkpoints / _FILE).exists():
        try:
            with open_database(folders) as database:
                database.delete_checkpoints_of(conversation)
        except OrkasError as error:
            message = f"The conversation is removed, but its checkpoints stay until they expire. {error}"
            raise OrkasError(error.code, message) from error


def move_checkpoints(folders: Folders, conversation: str, old: str, new: str) -> None:
    if (folders.checkpoints / _FILE).exists():
        with open_database(folders) as database:
            database.move(conversation, old, new)


def _prepare(connection: sqlite3.Connection, path: str, cipher: Cipher) -> None:
    [version] = connection.execute("PRAGMA user_version").fetchone()
    if version > FORMAT:
        raise OrkasError("newer_format", f"{path} was written by a newer orkas-host. Upgrade to read it.")
    if not version:
        cipher.make_key()
        connection.executescript(_SCHEMA)
        connection.execute("INSERT INTO key_check VALUES (?)", [cipher.encrypt(b"")])
        connection.commit()
    cipher.decrypt(connection.execute("SELECT data FROM key_check").fetchone()[0])
    connection.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;")


class CheckpointDatabase:
    """Paths are stored as bytes, since a file's name need not be UTF-8."""

    def __init__(self, connection: sqlite3.Connection, cipher: Cipher) -> None:
        self._cipher = cipher
        self._execute = connection.execute
        self._execute_many = connection.executemany

    @property
    def size(self) -> int:
        pages = self._scalar("PRAGMA page_count") - self._scalar("PRAGMA freelist_count")
        return int(pages * self._scalar("PRAGMA page_size"))

    def content(self, digest: str) -> bytes:
        return self._cipher.decrypt(self._scalar("SELECT data FROM contents WHERE digest = ?", digest))

    def add_content(self, digest: str, data: bytes) -> None:
        self._execute("INSERT OR IGNORE INTO contents VALUES (?, ?)", (digest, self._cipher.encrypt(data)))

    def files(self, workspace: str, only: Sequence[str] = ()) -> dict[str, ScannedFile]:
        query = "SELECT path, mode, size, mtime, digest, stamp FROM files WHERE workspace = ?"
        if only:
            query += f" AND path IN ({_placeholders(only)})"
        rows = self._execute(query, [*map(os.fsencode, (workspace, *only))])
        return {os.fsdecode(row[0]): ScannedFile(FileVersion._make(row[1:5]), row[5]) for row in rows}

    def update_files(self, workspace: str, entries: Mapping[str, ScannedFile], gone: Iterable[str]) -> None:
        root = os.fsencode(workspace)
        rows = ((root, os.fsencode(path), *file.version, file.stamp) for path, file in entries.items())
        self._execute_many("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        removed = ((root, os.fsencode(path)) for path in gone)
        self._execute_many("DELETE FROM files WHERE workspace = ? AND path = ?", removed)

    def has_checkpoint(self, id: str) -> bool:
        return bool(self._scalar("SELECT count(*) FROM checkpoints WHERE id = ?", id))

    def touch_checkpoint(self, id: str, conversation: str, workspace: str) -> None:
        self._execute(
            "INSERT INTO checkpoints VALUES (?, ?, ?, ?) "
            "ON CONFLICT (id) DO UPDATE SET workspace = excluded.workspace, used_at = excluded.used_at",
            (id, conversation, os.fsencode(workspace), time.time()),
        )

    def checkpoints_by_age(self) -> dict[str, float]:
        """Return when each was last used, the oldest first."""
        return dict(self._execute("SELECT id, used_at FROM checkpoints ORDER BY used_at"))

    def changes(self, checkpoints: Sequence[str]) -> list[FileChange]:
        query = "SELECT path, before, after, is_certain FROM changes WHERE checkpoint IN"
        rows = self._execute(f"{query} ({_placeholders(checkpoints)}) ORDER BY rowid", checkpoints)
        return [
            FileChange(os.fsdecode(path), _parse_version(before), _parse_version(after), bool(is_certain))
            for path, before, after, is_certain in rows
        ]

    def add_change(self, checkpoint: str, change: FileChange) -> None:
        path, before, after, is_certain = change
        row = (os.fsencode(path), json.dumps(before), json.dumps(after), is_certain)
        digest = before.digest if before else ""
        self._execute("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?)", (checkpoint, *row, digest))

    def recordings(self, workspace: str | None = None) -> list[Recording]:
        rows = self._execute(
            "SELECT recordings.id, checkpoint, file, started FROM recordings "
            "JOIN checkpoints ON checkpoints.id = checkpoint WHERE workspace = coalesce(?, workspace)",
            [workspace and os.fsencode(workspace)],
        )
        return [Recording(row[0], row[1], os.fsdecode(row[2]), row[3]) for row in rows]

    def add_recording(self, recording: Recording) -> None:
        id, checkpoint, file, started = recording
        row = (id, checkpoint, os.fsencode(file), started)
        self._execute("INSERT INTO recordings VALUES (?, ?, ?, ?)", row)

    def delete_recording(self, id: str) -> None:
        self._execute("DELETE FROM recordings WHERE id = ?", [id])

    def move(self, conversation: str, old: str, new: str) -> None:
        """Move a conversation's checkpoints to a renamed workspace, whose files need not be read again."""
        source, target = os.fsencode(old), os.fsencode(new)
        if not self._scalar("SELECT count(*) FROM files WHERE workspace = ?", target):
            query = "INSERT INTO files SELECT ?, path, mode, size, mtime, digest, stamp FROM files"
            self._execute(f"{query} WHERE workspace = ?", (target, source))
        self._execute("UPDATE checkpoints SET workspace = ? WHERE conversation = ?", (target, conversation))
        self.delete_checkpoints([])

    def delete_checkpoints_of(self, conversation: str) -> None:
        rows = self._execute("SELECT id FROM checkpoints WHERE conversation = ?", [conversation])
        self.delete_checkpoints([id for (id,) in rows])

    def delete_checkpoints(self, ids: Iterable[str]) -> None:
        """Delete these checkpoints, and then the files and contents that no checkpoint needs."""
        self._execute_many("DELETE FROM checkpoints WHERE id = ?", ([id] for id in ids))
        self._execute("DELETE FROM files WHERE workspace NOT IN (SELECT workspace FROM checkpoints)")
        self._execute(
            "DELETE FROM contents WHERE digest IN "
            "(SELECT digest FROM contents EXCEPT SELECT digest FROM files EXCEPT SELECT digest FROM changes)"
        )

    def _scalar(self, query: str, *parameters: object) -> Any:
        return self._execute(query, parameters).fetchone()[0]


def _placeholders(values: Sequence[str]) -> str:
    return ", ".join("?" for _ in values)


def _parse_version(text: str) -> FileVersion | None:
    return FileVersion(*fields) if (fields := json.loads(text)) else None
