"""Write a snapshot to disk byte for byte."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from orkas_host.base.progress import ProgressDisplay
from orkas_host.packages.records import Omission
from orkas_pkg.local_edits import file_fingerprint, link_fingerprint
from orkas_pkg.scan import DEAD_LINK
from orkas_pkg.sources.snapshot import SnapshotEntry
from orkas_pkg.sources.validation import refusal
from orkas_skills.manifest import pick_file

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_MAX_LFS_POINTER = 1024


@dataclass
class WrittenTree:
    fingerprints: dict[str, str] = field(default_factory=dict)
    not_fetched: list[Omission] = field(default_factory=list)


def write_tree(entries: Sequence[SnapshotEntry], tree: Path, progress: ProgressDisplay) -> WrittenTree:
    """Links come last and nothing is overwritten, so no write can pass through a link."""
    written = WrittenTree()
    tree.mkdir()
    for number, entry in enumerate(sorted(entries, key=lambda entry: entry.kind == "link")):
        progress.detail(f"{number * 100 // len(entries)}%")
        try:
            _write(entry, f"{tree}/{entry.path}", written)
        except FileExistsError as error:
            raise refusal([f"{entry.path} clashes with another name on this file system"]) from error
    _refuse_folded_links(entries, tree)
    dead = (each.path for each in entries if each.kind == "link" and not os.path.exists(tree / each.path))
    written.not_fetched += [
        Omission(path, DEAD_LINK) for path in dead if not pick_file([os.path.basename(path)])
    ]
    return written


def _write(entry: SnapshotEntry, path: str, written: WrittenTree) -> None:
    if entry.kind in ("folder", "submodule"):
        os.mkdir(path)
        if entry.kind == "submodule":
            written.not_fetched.append(Omission(entry.path, "submodule"))
    elif entry.kind == "link":
        os.symlink(entry.target, path)
        written.fingerprints[entry.path] = link_fingerprint(entry.target)
    else:
        _write_file(entry, path, written)


def _write_file(entry: SnapshotEntry, path: str, written: WrittenTree) -> None:
    digest = hashlib.sha256()
    mode = 0o755 if entry.kind == "executable" else 0o644
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        for chunk in entry.content():
            if len(chunk) < _MAX_LFS_POINTER and chunk.startswith(_LFS_POINTER):
                written.not_fetched.append(Omission(entry.path, "Git LFS pointer"))
            digest.update(chunk)
            file.write(chunk)
    written.fingerprints[entry.path] = file_fingerprint(digest.hexdigest(), mode)


def _refuse_folded_links(entries: Sequence[SnapshotEntry], tree: Path) -> None:
    """A file system that ignores case can join a chain of links that the listing kept apart."""
    root = tree.resolve()
    links = [entry for entry in entries if entry.kind == "link" and os.path.exists(tree / entry.path)]
    leaving = [link for link in links if not (tree / link.path).resolve().is_relative_to(root)]
    if leaving:
        raise refusal([f"the link {link.path} -> {link.target} leaves the repo" for link in leaving])
