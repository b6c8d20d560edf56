"""Store a file with a spare copy. The spare is written first, so it never holds what was revoked."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Generic, TypeVar

from orkas_host.base.atomic import fsync_folder, write_atomically
from orkas_host.base.disk import is_disk_full, keep_reserve, release_reserve
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.locks import locked
from orkas_host.base.stored import CachedReader, Parse, read_stored

T = TypeVar("T")

_REPAIR = "To restore it from its spare, run: orkas doctor --repair"


class MirroredFile(Generic[T]):
    """Every call reads such a file, so the parsed object is reused while the bytes stay the same."""

    def __init__(
        self, folders: Folders, path: Path, version: int, parse: Parse[T], *, follows_edits: bool, advice: str
    ) -> None:
        """With `follows_edits`, a change made by hand is copied to the spare once it is read."""
        self.path = path
        self.spare = path.with_suffix(".spare.json")
        self._folders = folders
        self._version = version
        self._parse = parse
        self._follows_edits = follows_edits
        self._advice = advice
        self._reader = CachedReader(version, parse, "")
        self._last: T | None = None

    def locked(self, *, wait: bool = True) -> AbstractContextManager[None]:
        return locked(self._folders.locks / self.path.stem, wait=wait)

    def read(self) -> T | None:
        """Return None if nothing has been stored yet."""
        try:
            try:
                value = self._reader.read(self.path)
            except FileNotFoundError:
                if not os.access(self.spare, os.F_OK):
                    return None
                value = self._reader.read(self.path)  # It may have been written for the first time just now.
        except FileNotFoundError as error:
            raise self._damaged_error(f"{self.path} is missing.") from error
        except OrkasError as error:
            if error.code != "damaged_state":
                raise
            raise self._damaged_error(str(error).strip()) from None
        if value is not self._last and (self._follows_edits or not self.spare.exists()):
            with suppress(OrkasError, OSError), self.locked(wait=False):
                self.renew_spare()
        self._last = value
        return value

    def read_spare(self) -> T | None:
        with suppress(OrkasError, OSError):
            return read_stored(self.spare, self._version, self._parse)
        return None

    def write(self, fields: Mapping[str, object]) -> None:
        """Write both copies. The caller holds the lock."""
        fields = {"format": self._version, **fields}
        self._delete_temp_files()
        with self._resetting_spare_on_failure():
            try:
                self._replace(fields)
            except OSError as error:
                if not is_disk_full(error):
                    raise
                self._write_on_full_disk(fields)
        keep_reserve(self._folders)

    def renew_spare(self) -> bool:
        """Copy the file to the spare, and return whether that was needed. The caller holds the lock."""
        self._reader.read(self.path)
        text = self.path.read_text(encoding="utf-8-sig")
        with suppress(OSError, UnicodeError):
            if self.spare.read_text(encoding="utf-8").strip() == text.strip():
                return False
        self.spare.unlink(missing_ok=True)  # On a full disk, no spare is better than an outdated one.
        write_atomically(self.spare, text)
        return True

    def repair(self, *, is_damaged: bool = False) -> list[str]:
        """Restore whichever copy needs it, and say so. `is_damaged` is for a file that still parses."""
        with self.locked():
            try:
                if self.read() is None:
                    return []
            except OrkasError as error:
                if error.code != "damaged_state" or self.read_spare() is None:
                    raise
                is_damaged = True
            if is_damaged:
                return [self._restore()]
            return [f"The spare of {self.path} was written anew."] if self.renew_spare() else []

    def set_aside(self) -> Path | None:
        """Start anew, and return where the old file is kept. A spare that differs is kept beside it."""
        kept = self.path.with_name(f"{self.path.stem}-{time.time_ns()}.json")
        with self.locked():
            self._delete_temp_files()
            with suppress(FileNotFoundError):
                if not self.path.exists():
                    self.spare.rename(kept)
                elif self.spare.read_bytes() == self.path.read_bytes():
                    self.spare.unlink()
                else:
                    self.spare.rename(kept.with_suffix(".spare.json"))
            with suppress(FileNotFoundError):
                self.path.rename(kept)
        return kept if kept.exists() else None

    def _restore(self) -> str:
        message = f"{self.path} was restored from its spare."
        real = self.path.resolve()
        with suppress(FileNotFoundError):
            kept = real.rename(real.with_name(f"{real.stem}-damaged-{time.time_ns()}.json"))
            message += f" The damaged file is kept as {kept}, which you may delete."
        try:
            write_atomically(real, self.spare.read_text(encoding="utf-8"))
        except OSError as error:
            if not is_disk_full(error):
                raise
            self.spare.rename(real)
        return message

    def _damaged_error(self, problem: str) -> OrkasError:
        advice = self._advice if self.read_spare() is None else _REPAIR
        return OrkasError("damaged_state", f"{problem} {advice}")

    def _replace(self, fields: Mapping[str, object]) -> None:
        """Write both copies. A spare alone means that the file was lost, so the first one comes second."""
        text = json.dumps(fields, indent=1) + "\n"
        for path in (self.spare, self.path) if self.path.exists() else (self.path, self.spare):
            write_atomically(path, text)
            fsync_folder(path.parent)

    def _write_on_full_disk(self, fields: Mapping[str, object]) -> None:
        """Use the blocks that the two files have. While one is being overwritten, the other is whole."""
        data = json.dumps(fields, separators=(",", ":")).encode()
        if self.path.exists() and len(data) <= self.path.stat().st_size:
            if not _overwrite(self.spare, data):
                self.spare.unlink(missing_ok=True)
            if _overwrite(self.path, data):
                return
        release_reserve(self._folders, only_if_full=False)
        self._replace(fields)

    @contextmanager
    def _resetting_spare_on_failure(self) -> Iterator[None]:
        """Reset the spare if a write fails, so that the change cannot take effect later through it."""
        try:
            yield
        except OSError:
            with suppress(OrkasError, OSError):
                self.renew_spare()
            raise

    def _delete_temp_files(self) -> None:
        """Delete what a killed write has left, since it may hold what has since been revoked."""
        for path in (self.path.resolve(), self.spare):
            for temp_file in path.parent.glob(f".{path.name}.*"):
                temp_file.unlink()


def _overwrite(path: Path, data: bytes) -> bool:
    """Pad with spaces, so that one write does it and the file keeps its blocks for the next change."""
    with suppress(OSError), open(path, "r+b", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        if len(data) <= size and file.write(data.ljust(size)) == size:
            os.fsync(file.fileno())
            return True
    return False
