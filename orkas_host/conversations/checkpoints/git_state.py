"""Read a repo's head and index for a checkpoint. Git is not run, since a script may have configured it."""

import os
from contextlib import suppress
from typing import BinaryIO

from orkas_host.conversations.checkpoints.versions import FileVersion, digest_of
from orkas_host.safety.guard.repos import find_checkout, git_folders
from orkas_host.safety.sandbox.paths import open_without_links

MAX_BYTES = 16 << 20


def head_digest(checkout: str) -> str:
    """Return a digest that changes when another commit is checked out."""
    folders = git_folders(checkout)
    head = _read(f"{folders[0]}/HEAD")
    if head.startswith(b"ref: refs/") and b".." not in head:
        ref = head.removeprefix(b"ref: ")
        head = _read(f"{folders[-1]}/{os.fsdecode(ref)}") or _packed_ref(folders[-1], ref)
    return digest_of(head)


def unmodified_files(root: str, files: dict[str, FileVersion]) -> set[str]:
    """Return those of `files` that git's index has as they are, so that git can restore them."""
    from dulwich.index import read_index

    found: set[str] = set()
    if checkout := find_checkout(root):
        prefix = f"{root}/".removeprefix(f"{checkout}/")
        # The parser raises many kinds of errors, and a damaged index only costs the files their order.
        with suppress(Exception), _open(f"{git_folders(checkout)[0]}/index") as index:
            for entry in read_index(index):
                name = os.fsdecode(entry.name)
                version = files.get(path := name.removeprefix(prefix)) if name.startswith(prefix) else None
                if version and (version.size, divmod(version.mtime, 10**9)) == (entry.size, entry.mtime):
                    found.add(path)
    return found


def _packed_ref(git_folder: str, ref: bytes) -> bytes:
    lines = _read(f"{git_folder}/packed-refs").splitlines()
    return next((line.split()[0] for line in lines if line.endswith(b" " + ref)), b"")


def _open(real: str) -> BinaryIO:
    return open(real, "rb", opener=lambda path, flags: open_without_links(path, flags | os.O_NONBLOCK))


def _read(real: str) -> bytes:
    with suppress(OSError, ValueError), _open(real) as file:
        return (file.read(min(os.fstat(file.fileno()).st_size, MAX_BYTES)) or b"").strip()
    return b""
