"""Change a workspace's entries through folder descriptors, so that a planted link is never followed."""

import os
import stat
from contextlib import suppress

from orkas_host.conversations.checkpoints.workspace import Workspace


def remove(workspace: Workspace, path: str, *, is_folder: bool) -> None:
    """Remove a file, or a folder that is empty."""
    with workspace.folder(os.path.dirname(path)) as parent:
        (os.rmdir if is_folder else os.unlink)(os.path.basename(path), dir_fd=parent)


def make_folder(workspace: Workspace, path: str) -> None:
    with workspace.folder(os.path.dirname(path)) as parent:
        os.mkdir(os.path.basename(path), 0o700, dir_fd=parent)


def set_folder_mode(workspace: Workspace, path: str, mode: int) -> None:
    try:
        with workspace.folder(path, os.O_RDONLY) as folder:
            os.fchmod(folder, stat.S_IMODE(mode))
    except PermissionError as error:  # Its mode may not even let its owner open it.
        with workspace.folder(os.path.dirname(path)) as parent:
            try:
                os.chmod(os.path.basename(path), stat.S_IMODE(mode), dir_fd=parent, follow_symlinks=False)
            except (NotImplementedError, ValueError):
                raise error from None


def write(workspace: Workspace, path: str, mode: int, content: bytes) -> None:
    """Put a file or a link at `path` in one step."""
    name, temp_name = os.path.basename(path), f".orkas-{os.urandom(6).hex()}"
    with workspace.folder(os.path.dirname(path)) as parent:
        try:
            if stat.S_ISLNK(mode):
                os.symlink(content, os.fsencode(temp_name), dir_fd=parent)
            else:
                _write_temp_file(parent, temp_name, name, mode, content)
            os.replace(temp_name, name, src_dir_fd=parent, dst_dir_fd=parent)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(temp_name, dir_fd=parent)


def _write_temp_file(parent: int, temp_name: str, name: str, mode: int, content: bytes) -> None:
    with open(os.open(temp_name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent), "wb") as file:
        file.write(content)
        with suppress(FileNotFoundError, PermissionError):
            old = os.lstat(name, dir_fd=parent)
            os.fchown(file.fileno(), old.st_uid, old.st_gid)
        os.fchmod(file.fileno(), mode & 0o777)
