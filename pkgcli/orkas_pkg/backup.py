"""Back up the user's own work from a folder that is about to be deleted."""

import hashlib
import shutil
import tempfile
import time
from pathlib import Path

from orkas_host.base.atomic import staging_folder
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.packages.registry import BUILT, FILES, TREE
from orkas_pkg.local_edits import TrackedFolder, digest_of

UNFINISHED = "unfinished"
"""This file marks an environment that nobody has used, since its build has not ended."""


def tracked_version(folder: Path) -> TrackedFolder:
    return TrackedFolder(folder / TREE, folder / FILES)


def tracked_state(folder: Path) -> TrackedFolder:
    """Track a state folder, since an edit to a shim lands in its launcher there."""
    return TrackedFolder(folder, folder / FILES)


def tracked_environment(folder: Path) -> TrackedFolder:
    """Track an environment, since some commands save their settings beside their code."""
    return TrackedFolder(folder / BUILT, folder / FILES)


def back_up_edits(
    folders: Folders, name: str, tracked: TrackedFolder, *, report_existing: bool = True
) -> Path | None:
    """Copy what was changed or added to the `kept` folder, and say where.

    The same changes are copied once. Without `report_existing`, an earlier copy is not returned.
    """
    found = tracked.fingerprints()
    try:
        expected = tracked.expected() if found else {}
    except (OrkasError, FileNotFoundError):
        expected = {}  # There is no telling what is the user's, so all of it is kept.
    edited = {path: found[path] for path in sorted(found) if found[path] != expected.get(path)}
    if not edited:
        return None
    kept = folders.kept / f"{name}-{hashlib.sha256(ascii(edited).encode()).hexdigest()[:8]}"
    if all(_is_copy(kept / path, tracked.folder / path) for path in edited):
        return kept if report_existing else None
    with staging_folder(folders) as work:
        for path in edited:
            (work / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(tracked.folder / path, work / path, follow_symlinks=False)
        ensure_private_folder(folders.kept)
        return work.rename(new_backup_folder(folders, name) if kept.exists() else kept)


def backup_message(kept: Path) -> str:
    return f"Files that may be yours are kept in {kept}"


def new_backup_folder(folders: Folders, name: str) -> Path:
    return Path(
        tempfile.mkdtemp(dir=ensure_private_folder(folders.kept), prefix=f"{name}-{time.strftime('%Y%m%d')}-")
    )


def set_aside(folders: Folders, name: str, path: Path) -> Path:
    return path.rename(new_backup_folder(folders, name) / path.name)


def _is_copy(copy: Path, original: Path) -> bool:
    if original.is_symlink():
        return copy.is_symlink()
    return copy.is_file() and digest_of(copy) == digest_of(original)
