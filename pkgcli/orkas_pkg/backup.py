"""Saving the user's own work from a folder that is about to go out of use."""

import hashlib
import shutil
import tempfile
import time
from pathlib import Path

from orkas_host.base.atomic import staged
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders, private
from orkas_host.packages.registry import BUILT, FILES, TREE
from orkas_pkg.local_edits import Holding, digest_of

UNFINISHED = "unfinished"
"""Marks an environment that nobody has used, since its build has not ended."""


def of_version(folder: Path) -> Holding:
    return Holding(folder / TREE, folder / FILES)


def of_state(folder: Path) -> Holding:
    """An edit to a shim lands in its launcher."""
    return Holding(folder, folder / FILES)


def of_environment(folder: Path) -> Holding:
    """Some commands save their settings beside their code."""
    return Holding(folder / BUILT, folder / FILES)


def keep_changes(folders: Folders, name: str, holding: Holding, *, again: bool = True) -> Path | None:
    """Copy what was changed or added to the `kept` folder, and say where.

    The same changes are copied once. Without `again`, a copy that is there already is not named.
    """
    found = holding.found()
    try:
        expected = holding.expected() if found else {}
    except (OrkasError, FileNotFoundError):
        expected = {}  # There is no telling what is the user's, so all of it is kept.
    theirs = {path: found[path] for path in sorted(found) if found[path] != expected.get(path)}
    if not theirs:
        return None
    kept = folders.kept / f"{name}-{hashlib.sha256(ascii(theirs).encode()).hexdigest()[:8]}"
    if all(_is_copy(kept / path, holding.folder / path) for path in theirs):
        return kept if again else None
    with staged(folders) as work:
        for path in theirs:
            (work / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(holding.folder / path, work / path, follow_symlinks=False)
        private(folders.kept)
        return work.rename(new_place(folders, name) if kept.exists() else kept)


def note_on(kept: Path) -> str:
    return f"Files that may be yours are kept in {kept}"


def new_place(folders: Folders, name: str) -> Path:
    return Path(tempfile.mkdtemp(dir=private(folders.kept), prefix=f"{name}-{time.strftime('%Y%m%d')}-"))


def set_aside(folders: Folders, name: str, path: Path) -> Path:
    return path.rename(new_place(folders, name) / path.name)


def _is_copy(copy: Path, original: Path) -> bool:
    if original.is_symlink():
        return copy.is_symlink()
    return copy.is_file() and digest_of(copy) == digest_of(original)
