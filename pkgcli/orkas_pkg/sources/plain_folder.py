"""Take a snapshot of a folder that is not a git repo."""

import os
import stat
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from orkas_host.packages.records import Omission
from orkas_pkg.sources.limits import SizeCounter
from orkas_pkg.sources.snapshot import Kind, Snapshot, SnapshotEntry


def snapshot_of(root: Path) -> Snapshot:
    counter = SizeCounter()
    entries: list[SnapshotEntry] = []
    skipped: list[Omission] = []
    folders = [""]
    for parent in folders:
        with os.scandir(root / parent) as found:
            for item in found:
                entry = _entry(parent, item, counter)
                if entry.kind == "folder" and os.path.exists(f"{item.path}/pyvenv.cfg"):
                    skipped.append(Omission(entry.path, "virtualenv"))  # It works only where it was made.
                    continue
                entries.append(entry)
                if entry.kind == "folder":
                    folders.append(entry.path)
    return Snapshot(entries, skipped=skipped)


def _entry(parent: str, item: os.DirEntry[str], counter: SizeCounter) -> SnapshotEntry:
    status = item.stat(follow_symlinks=False)
    if stat.S_ISDIR(status.st_mode):
        counter.add(folders=1)
        return SnapshotEntry(parent, item.name, "folder")
    counter.add(files=1, size=status.st_size)
    if stat.S_ISLNK(status.st_mode):
        return SnapshotEntry(parent, item.name, "link", target=os.readlink(item.path))
    if not stat.S_ISREG(status.st_mode):
        return SnapshotEntry(parent, item.name, "special")
    kind: Kind = "executable" if status.st_mode & stat.S_IXUSR else "file"
    return SnapshotEntry(parent, item.name, kind, partial(_chunks, item.path))


def _chunks(path: str) -> Iterator[bytes]:
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
        yield from iter(partial(file.read, 1 << 20), b"")
