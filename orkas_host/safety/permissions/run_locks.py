"""A run is open while its lock is held, so it ends even with a holder that is killed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orkas_host.base.folders import Folders
from orkas_host.base.locks import is_locked, locked

CONVERSATION_VARIABLE = "ORKAS_CONVERSATION"
"""It leads an external member's run to the service that has its conversation open."""


def new_run_id() -> str:
    return os.urandom(4).hex()


def record_of(folders: Folders, id: str) -> Path:
    return folders.runs / f"{id}.json"


def is_run_open(folders: Folders, id: str) -> bool:
    return is_locked(record_of(folders, id).with_suffix(".lock"))


@contextmanager
def holding_run_lock(folders: Folders, id: str) -> Iterator[None]:
    record = record_of(folders, id)
    with locked(record.with_suffix(".lock")):
        try:
            yield
        finally:
            forget_run(record)


def forget_run(record: Path) -> None:
    with suppress(OSError):
        record.unlink(missing_ok=True)
        record.with_suffix(".lock").unlink()
