"""What an agent that the host starts does not see of the host's folders."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from orkas_host.base.errors import OrkasError, describe
from orkas_host.base.folders import Folders, private
from orkas_host.base.paths import is_within
from orkas_host.safety.process.spawn import try_hiding
from orkas_host.safety.sandbox.spec import HiddenFolders


def hiding_for(folders: Folders, bridge_file: str, socket: Path, own: Path, door: Path) -> HiddenFolders:
    """It sees what is installed, the custom skills that it may write, its own run's files, and the door."""
    installed = (folders.packages, folders.environments, folders.bin, folders.secret_hooks)
    hidden = _real(map(private, (*folders, folders.keys, socket.parent)))
    shown = [
        *((path, path, False) for path in _real([*map(private, installed), bridge_file, socket])),
        *((path, path, True) for path in _real([private(folders.custom_skills), own])),
        (os.path.realpath(door), os.path.realpath(folders.door), False),
    ]
    outermost = [
        path for path in set(hidden) if not any(path != each and is_within(path, each) for each in hidden)
    ]
    # A settings file that is a link into the user's dotfiles has rules in it.
    settings = [
        (path, path, False)
        for path in _real([folders.settings])
        if folders.settings.is_symlink() and os.path.exists(path)
    ]
    return HiddenFolders(sorted(outermost), [*shown, *settings])


def why_not(hiding: HiddenFolders) -> str | None:
    """Landlock and Seatbelt could hide as much, but no sandbox of an agent's can start inside those."""
    if sys.platform != "linux":
        return "that needs Linux's namespaces"
    try:
        try_hiding(hiding)
    except OrkasError as error:
        return f"this system allows no user namespace with mounts ({describe(error)})"
    return None


def reaches(hiding: HiddenFolders, real: str) -> bool:
    """Whether a path leads into what is hidden."""
    is_shown = any(is_within(real, place) for _, place, _ in hiding.shown)
    return any(is_within(real, folder) for folder in hiding.folders) and not is_shown


def _real(paths: Iterable[str | Path]) -> list[str]:
    return [*map(os.path.realpath, paths)]
