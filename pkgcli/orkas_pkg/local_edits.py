"""Find what has changed in a folder since the host wrote it."""

import hashlib
import os
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from orkas_host.base.stored import expect, read_stored, write_stored
from orkas_host.packages.records import FORMAT

Fingerprints = Mapping[str, str]


@dataclass(frozen=True)
class TrackedFolder:
    """This pairs a folder that the user may have edited with the list of what the host put there."""

    folder: Path
    listing: Path

    def expected(self) -> Fingerprints:
        return read_stored(
            self.listing,
            FORMAT,
            lambda fields: expect(dict, fields["files"]),
            "`orkas pkg update NAME --force` installs the package afresh, and keeps its files.",
        )

    def fingerprints(self) -> Fingerprints:
        paths = (path for path in files_in(self.folder) if f"{self.folder}/{path}" != str(self.listing))
        return {path: found for path in paths if (found := _fingerprint(f"{self.folder}/{path}"))}

    def record(self, fingerprints: Fingerprints) -> None:
        write_stored(self.listing, FORMAT, {"files": fingerprints})

    def local_edits(self) -> dict[str, list[str]]:
        """Return the edited paths by kind."""
        expected, found = self.expected(), self.fingerprints()
        return {
            "changed": sorted(path for path in found if expected.get(path, found[path]) != found[path]),
            "added": sorted(found.keys() - expected.keys()),
            "missing": sorted(path for path in expected.keys() - found.keys() if not _is_bytecode(path)),
        }

    def own_files(self) -> list[str]:
        """Return the files that the host put there, and that still exist."""
        return [path for path in self.expected() if os.path.lexists(f"{self.folder}/{path}")]


def files_in(folder: Path) -> Iterator[str]:
    """Yield all files but Python's bytecode. A folder that cannot be listed is an error."""
    prefixes = [""] if folder.exists() else []
    for prefix in prefixes:
        with os.scandir(f"{folder}/{prefix}") as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    prefixes.append(f"{prefix}{entry.name}/")
                elif not _is_bytecode(prefix + entry.name):
                    yield prefix + entry.name


def link_fingerprint(target: str) -> str:
    return f"link:{target}"


def file_fingerprint(digest: str, mode: int) -> str:
    return f"executable:{digest}" if mode & stat.S_IXUSR else digest


def digest_of(file: str | Path) -> str:
    with open(file, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _fingerprint(path: str) -> str | None:
    mode = os.lstat(path).st_mode
    if stat.S_ISLNK(mode):
        return link_fingerprint(os.readlink(path))
    return file_fingerprint(digest_of(path), mode) if stat.S_ISREG(mode) else None


def _is_bytecode(path: str) -> bool:
    return path.endswith(".pyc") and "/__pycache__/" in f"/{path}"
