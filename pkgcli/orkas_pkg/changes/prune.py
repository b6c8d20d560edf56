"""Delete what no record names any more, once the user's work in it is saved and nothing runs from it."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from orkas_host.base.atomic import delete_tree
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.packages.registry import BUILT, CURRENT, ENVIRONMENT, FILES, STATES, TREE, VERSIONS, Package
from orkas_pkg.backup import (
    UNFINISHED,
    back_up_edits,
    set_aside,
    tracked_environment,
    tracked_state,
    tracked_version,
)
from orkas_pkg.changes.locks import package_lock
from orkas_pkg.local_edits import TrackedFolder

_TRASH = ".trash-"


def prune(folders: Folders, package: Package) -> list[Path]:
    """Delete old states, versions and environments, under the package's lock. Return the backups."""
    releases = [each for each in (package.record.release, package.record.previous) if each]
    # A reader may have followed the link just before it moved.
    in_use = {package.state_name, str(int(package.state_name) - 1), *(release.folder for release in releases)}
    in_use |= {Path(release.environment.path).name for release in releases if release.environment}
    trackers = {
        package.folder / STATES: tracked_state,
        package.folder / VERSIONS: tracked_version,
        folders.environments / package.name: tracked_environment,
    }
    old = {
        path: track
        for parent, track in trackers.items()
        for path in _subfolders(parent)
        if path.name not in in_use
    }
    references = process_references() if old else ""
    for path in [path for path in old if f"{path}/" in references or f"{path.resolve()}/" in references]:
        del old[path]
    built = [each for each in old if (each / BUILT).exists() and not (each / UNFINISHED).exists()]
    kept = list(_back_up_and_delete(folders, package.name, old))
    # A tool may have written its own Python's path somewhere, as pre-commit does in a git hook.
    for folder in built if any(program.file is None for program in package.record.release.programs) else ():
        with suppress(OSError):
            folder.symlink_to(package.folder / CURRENT / ENVIRONMENT)
    return kept


def prune_environments(folders: Folders, name: str) -> list[Path]:
    """Delete the environments of a package that has no record, under its lock."""
    old = dict.fromkeys(_subfolders(folders.environments / name), tracked_environment)
    kept = list(_back_up_and_delete(folders, name, old))
    with suppress(OSError):
        for link in filter(Path.is_symlink, (folders.environments / name).iterdir()):
            link.unlink()
        (folders.environments / name).rmdir()
    return kept


def prune_abandoned(folders: Folders) -> list[Path]:
    """Delete what killed commands have left of packages that are not installed."""
    kept = []
    for folder in _subfolders(folders.environments):
        if not (folders.packages / folder.name).exists():
            with suppress(BlockingIOError), package_lock(folders, folder.name, on_wait=None):
                if not (folders.packages / folder.name).exists():
                    kept += prune_environments(folders, folder.name)
    for trash in folders.packages.glob(f"{_TRASH}*"):
        delete_tree(trash)
    return kept


def discard(folders: Folders, folder: Path) -> None:
    """Rename the folder before deleting it, so that it vanishes at once, even on a full disk."""
    folders.packages.mkdir(exist_ok=True)
    delete_tree(folder.rename(folders.packages / f"{_TRASH}{os.urandom(8).hex()}"))


def has_foreign_files(version: Path) -> bool:
    return not {entry.name for entry in version.iterdir()} <= {TREE, FILES}


def _back_up_and_delete(
    folders: Folders, name: str, old: Mapping[Path, Callable[[Path], TrackedFolder]]
) -> Iterator[Path]:
    """Back up and delete each folder. One that fails is left for the next time."""
    for folder, track in old.items():
        with suppress(OSError, OrkasError):
            if track is tracked_version and has_foreign_files(folder):
                yield set_aside(folders, name, folder)
                continue
            is_finished = not (folder / UNFINISHED).exists()
            if is_finished and (kept := back_up_edits(folders, name, track(folder), report_existing=False)):
                yield kept
            discard(folders, folder)


def process_references() -> str:
    """Return all processes' arguments, variables and folders, which name the packages that are in use."""
    import psutil

    words = []
    for process in psutil.process_iter(["cmdline", "environ", "cwd"]):
        info = process.info
        words += [*(info["cmdline"] or ()), *(info["environ"] or {}).values(), f"{info['cwd']}/"]
    return "\n".join(words)


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if path.is_dir() and not path.is_symlink()]
