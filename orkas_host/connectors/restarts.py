"""Remembers which start of a server each caller has used last, so that no restart goes unreported.

It is a file, since a run outlasts the service and a conversation its runs.
"""

from contextlib import suppress
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.stored import expect, read_stored, write_stored

FORMAT = 1
MAX_CALLERS = 200


def has_restarted(folders: Folders, id: str, caller: str, start: str) -> bool:
    """Record that `caller` now uses this start of the server, and return whether it has used another."""
    starts: dict[str, str] = {}
    with suppress(OSError, OrkasError):
        starts = read_stored(starts_path(folders, id), FORMAT, lambda fields: expect(dict, fields["starts"]))
    earlier = starts.pop(caller, start)
    with suppress(OSError):
        newest = [*starts.items(), (caller, start)][-MAX_CALLERS:]
        write_stored(starts_path(folders, id), FORMAT, {"starts": dict(newest)})
    return earlier != start


def starts_path(folders: Folders, id: str) -> Path:
    return folders.server_caches / f"{id}.starts.json"
