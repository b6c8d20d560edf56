"""A run is open while its lock is held, so it ends even if the holder is killed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orkas_host.base.folders import Folders
from orkas_host.base.locks import is_locked, locked

CONVERSATION_VARIABLE = "ORKAS_CONVERSATION"
"""This variable leads an external member's run to the service that has its conversation open."""


def new_run_id() -> str:
    return os.urandom(4).hex()


def run_file(folders: Folders, id: str) -> Path:
    return folders.runs / f"{id}.json"


def is_run_open(folders: Folders, id: str) -> bool:
    return is_locked(run_file(folders, id).with_suffix(".lock"))


@contextmanager
def holding_run_lock(folders: Folders, id: str) -> Iterator[None]:
    record = run_file(folders, id)
    with locked(record.with_suffix(".lock")):
        try:
            yield
        finally:
            remove_run_files(record)


def remove_run_files(record: Path) -> None:
    with suppress(OSError):
        record.unlink(missing_ok=True)
        record.with_suffix(".lock").unlink()
