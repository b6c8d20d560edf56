"""What an agent that the host starts does not see of the host's folders."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.base.paths import is_within
from orkas_host.safety.process.spawn import try_hiding
from orkas_host.safety.sandbox.spec import HiddenFolders


def hidden_folders_for(
    folders: Folders, bridge_file: str, socket: Path, own: Path, proxy: Path
) -> HiddenFolders:
    """Hide all but what is installed, the custom skills, the run's own files and the command proxy."""
    installed = (folders.packages, folders.environments, folders.bin, folders.secret_hooks)
    hidden = _real(map(ensure_private_folder, (*folders, folders.keys, socket.parent)))
    shown = [
        *(
            (path, path, False)
            for path in _real([*map(ensure_private_folder, installed), bridge_file, socket])
        ),
        *((path, path, True) for path in _real([ensure_private_folder(folders.custom_skills), own])),
        (os.path.realpath(proxy), os.path.realpath(folders.command_proxy_file), False),
    ]
    inner = {path for path in hidden for other in hidden if path != other and is_within(path, other)}
    # A settings file that is a link into the user's dotfiles has rules in it.
    if folders.settings.is_symlink() and os.path.exists(settings := os.path.realpath(folders.settings)):
        shown.append((settings, settings, False))
    return HiddenFolders(sorted(set(hidden) - inner), shown)


def why_cannot_hide(hiding: HiddenFolders) -> str | None:
    """Return why folders cannot be hidden here, or None if they can.

    Landlock and Seatbelt could hide as much, but an agent's own sandbox cannot start inside those.
    """
    if sys.platform != "linux":
        return "that needs Linux's namespaces"
    try:
        try_hiding(hiding)
    except OrkasError as error:
        return f"this system allows no user namespace with mounts ({describe_error(error)})"
    return None


def leads_into_hidden(hiding: HiddenFolders, real: str) -> bool:
    """Return whether a path leads into what is hidden."""
    is_shown = any(is_within(real, place) for _, place, _ in hiding.shown)
    return any(is_within(real, folder) for folder in hiding.folders) and not is_shown


def _real(paths: Iterable[str | Path]) -> list[str]:
    return [*map(os.path.realpath, paths)]
