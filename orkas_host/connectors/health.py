"""Remembers a server's last failure until it works again, so that any process can tell that it is failing."""

from contextlib import suppress
from typing import Any

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.masking import masked
from orkas_host.base.stored import read_stored, write_stored

FORMAT = 1


class ServerHealth:
    def __init__(self, folders: Folders, id: str) -> None:
        self._file = folders.server_failures / f"{id}.json"

    def failure(self, revision: str) -> str | None:
        """Return how this revision has last failed. A changed config has not been tried yet."""

        def parse(fields: dict[str, Any]) -> str | None:
            return str(fields["failure"]) if fields["revision"] == revision else None

        with suppress(OSError, OrkasError):
            return read_stored(self._file, FORMAT, parse)
        return None

    def record(self, revision: str, failure: OrkasError) -> None:
        with suppress(OSError):
            write_stored(self._file, FORMAT, {"revision": revision, "failure": masked(str(failure))})

    def clear(self) -> None:
        with suppress(OSError):
            self._file.unlink()
