"""Limit the size of a package."""

from dataclasses import dataclass

from orkas_host.base.errors import OrkasError

MAX_BYTES = 1 << 30
MAX_FILES = 200_000
MAX_DEPTH = 100
MAX_PATH = 1024


@dataclass
class SizeCounter:
    """This raises as soon as a limit is passed, so that a decompression bomb is never expanded."""

    size: int = 0
    files: int = 0
    folders: int = 0

    def add(self, *, size: int = 0, files: int = 0, folders: int = 0) -> None:
        self.size += size
        self.files += files
        self.folders += folders
        if self.size > MAX_BYTES:
            raise too_large(f"{MAX_BYTES >> 30} GiB")
        if max(self.files, self.folders) > MAX_FILES:
            raise too_large(f"{MAX_FILES:,} {'files' if self.files > MAX_FILES else 'folders'}")


def refuse_long(path: str) -> None:
    if len(path) > MAX_PATH or path.count("/") >= MAX_DEPTH:
        limit = f"{MAX_DEPTH} levels or {MAX_PATH:,} characters"
        raise too_large(f"{limit} in the path that starts {path[:60]!r}")


def too_large(limit: str) -> OrkasError:
    advice = "Copy the skills you need to a folder, and install that."
    return OrkasError("too_large", f"The source is over the limit of {limit}. {advice}")
