"""Deleting what no record names any more, once the user's work in it is safe and nothing runs from it."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from orkas_host.base.atomic import delete
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.packages.registry import BUILT, CURRENT, ENVIRONMENT, FILES, STATES, TREE, VERSIONS, Package
from orkas_pkg.backup import UNFINISHED, keep_changes, of_environment, of_state, of_version, set_aside
from orkas_pkg.changes.locks import changing_package
from orkas_pkg.local_edits import Holding

_TRASH = ".trash-"


def prune(folders: Folders, package: Package) -> list[Path]:
    """The package's lock is held. Returns where the user's files went."""
    releases = [each for each in (package.record.release, package.record.previous) if each]
    # A reader may have followed the link just before it moved.
    named = {package.state_name, str(int(package.state_name) - 1), *(each.folder for each in releases)}
    named |= {Path(each.environment.path).name for each in releases if each.environment}
    places = {
        package.folder / STATES: of_state,
        package.folder / VERSIONS: of_version,
        folders.environments / package.name: of_environment,
    }
    old = [
        (each, holding) for place, holding in places.items() for each in _in(place) if each.name not in named
    ]
    running = _what_processes_name() if old else ""
    old = [
        (each, holding)
        for each, holding in old
        if f"{each}/" not in running and f"{each.resolve()}/" not in running
    ]
    built = [each for each, _ in old if (each / BUILT).exists() and not (each / UNFINISHED).exists()]
    kept = list(_retire(folders, package.name, old))
    # A tool may have written its own Python's path somewhere, as pre-commit does in a git hook.
    for folder in built if any(each.file is None for each in package.record.release.programs) else ():
        with suppress(OSError):
            folder.symlink_to(package.folder / CURRENT / ENVIRONMENT)
    return kept


def prune_environments(folders: Folders, name: str) -> list[Path]:
    """Those of a package that is gone, or that never got as far as its record. Its lock is held."""
    kept = list(_retire(folders, name, [(each, of_environment) for each in _in(folders.environments / name)]))
    with suppress(OSError):
        for link in filter(Path.is_symlink, (folders.environments / name).iterdir()):
            link.unlink()
        (folders.environments / name).rmdir()
    return kept


def prune_abandoned(folders: Folders) -> list[Path]:
    """What killed commands have left of packages that are not installed."""
    kept = []
    for folder in _in(folders.environments):
        if not (folders.packages / folder.name).exists():
            with suppress(BlockingIOError), changing_package(folders, folder.name, waiting=None):
                if not (folders.packages / folder.name).exists():
                    kept += prune_environments(folders, folder.name)
    for trash in folders.packages.glob(f"{_TRASH}*"):
        delete(trash)
    return kept


def discard(folders: Folders, folder: Path) -> None:
    """It vanishes at once, and that takes no room on a disk that is full."""
    folders.packages.mkdir(exist_ok=True)
    delete(folder.rename(folders.packages / f"{_TRASH}{os.urandom(8).hex()}"))


def holds_strays(version: Path) -> bool:
    return not {entry.name for entry in version.iterdir()} <= {TREE, FILES}


def _retire(
    folders: Folders, name: str, old: Sequence[tuple[Path, Callable[[Path], Holding]]]
) -> Iterator[Path]:
    """What cannot be dealt with now is left for the next time."""
    for folder, holding_of in old:
        with suppress(OSError, OrkasError):
            if holding_of is of_version and holds_strays(folder):
                yield set_aside(folders, name, folder)
                continue
            is_finished = not (folder / UNFINISHED).exists()
            if is_finished and (kept := keep_changes(folders, name, holding_of(folder), again=False)):
                yield kept
            discard(folders, folder)


def _what_processes_name() -> str:
    """A running script has its package's folders in its arguments or its variables."""
    import psutil

    found = (each.info for each in psutil.process_iter(["cmdline", "environ", "cwd"]))
    return "\n".join(
        "\n".join([*(each["cmdline"] or ()), *(each["environ"] or {}).values(), f"{each['cwd']}/"])
        for each in found
    )


def _in(folder: Path) -> list[Path]:
    return [each for each in folder.glob("*") if each.is_dir() and not each.is_symlink()]
