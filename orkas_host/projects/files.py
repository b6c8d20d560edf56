"""Read a project's files. Its author may be a stranger, so no link is followed out of it."""

import hashlib
import os
from collections.abc import Container, Iterator, Mapping
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.paths import is_within
from orkas_host.projects.git_files import INSTALL_FOLDERS, may_be_tracked
from orkas_skills.tiers import Watch

MAX_FILE_BYTES = 32 << 20
MAX_FILES, MAX_BYTES = 50_000, 1 << 30
OUTSIDE = "a link out of the project"

_IGNORED = frozenset({".DS_Store", ".git"})


def read_file(root: Path, name: str) -> bytes | None:
    if not os.path.lexists(file := root / name):
        return None
    if not (file.is_file() and is_inside(root, name)):
        raise OrkasError("bad_project", f"{file} is not a file within the project.")
    with file.open("rb") as stream:
        if len(data := stream.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
            raise OrkasError("bad_project", f"{file} has over {MAX_FILE_BYTES >> 20} MiB.")
    return data


def is_inside(root: Path, path: str) -> bool:
    return is_within(os.path.realpath(root / path), str(root))


def digest_of(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def file_digests(
    root: Path, path: str, watch: Watch, *, reads: bool = True, without: Container[str] = ()
) -> Mapping[str, str]:
    """Map each file at or below `path`, as in `/a/b`, to its digest, which is empty without `reads`."""
    found, size = {}, 0
    for key, real in walk(str(root), os.path.realpath(root / path), watch, without):
        if not is_within(real, str(root)):
            found[key] = OUTSIDE
        elif os.path.isfile(real) and reads:
            size += os.path.getsize(real)
            if size <= MAX_BYTES and not _is_checked_bytecode(real):
                found[key] = file_digest(real)
        elif os.path.lexists(real):
            found[key] = ""
        if len(found) > MAX_FILES or size > MAX_BYTES:
            raise OrkasError("too_large", f"{path} has over {MAX_FILES:,} files or {MAX_BYTES >> 30} GiB.")
    return found


def file_digest(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def walk(root: str, start: str, watch: Watch, without: Container[str] = ()) -> Iterator[tuple[str, str]]:
    """Yield each file's key and real path. Packages that the user has installed count as one file."""
    waiting, seen = [("", start)], set()
    for key, real in waiting:
        is_folder = is_within(real, root) and os.path.isdir(real)
        if not is_folder or (os.path.basename(real) in INSTALL_FOLDERS and not may_be_tracked(real, watch)):
            yield key, real
        elif real not in seen:
            seen.add(real)
            watch(real)
            for entry in sorted(os.scandir(real), key=lambda entry: (entry.is_symlink(), entry.name)):
                target = os.path.realpath(entry) if entry.is_symlink() else entry.path
                if entry.is_symlink() and is_within(target, root):
                    watch(os.path.dirname(target))
                if entry.name not in _IGNORED and entry.path not in without:
                    waiting.append((f"{key}/{entry.name}", target))


def _is_checked_bytecode(file: str) -> bool:
    """Python makes these as it runs, and uses one only while it matches its source's time."""
    if not (file.endswith(".pyc") and "/__pycache__/" in file):
        return False
    with open(file, "rb") as stream:
        return stream.read(8)[4:] == bytes(4)
