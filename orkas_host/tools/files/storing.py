"""Replace a file in one step, keeping its owner and its mode."""

import os
import stat
import threading
from contextlib import suppress

from orkas_host.base.errors import OrkasError
from orkas_host.conversations.checkpoints.versions import digest_of
from orkas_host.safety.sandbox.paths import PATH_ONLY, open_without_links
from orkas_host.tools.files.paths import SandboxedPath

_write_lock = threading.Lock()
"""Of two agents who have read the same version, this makes the second find it changed."""


def store(target: SandboxedPath, text: str, encoding: str, replacing: str | None) -> str:
    data = _encoded(text, encoding)
    with _write_lock:
        if (digest_of(target.read()) if os.path.lexists(target.real) else None) != replacing:
            raise stale_error(target.typed)
        _replace(target, data)
    return digest_of(data)


def stale_error(name: str) -> OrkasError:
    advice = "Read it again, and look before you change it. Nothing was changed."
    return OrkasError("stale", f"Stale: {name} has changed since you read it. {advice}")


def _encoded(text: str, encoding: str) -> bytes:
    try:
        return text.encode(encoding)
    except UnicodeEncodeError as error:
        message = f"The file is saved as {encoding}, which cannot hold {text[error.start]!a}."
        raise OrkasError("bad_text", f"{message} Nothing was changed.") from error


def _replace(target: SandboxedPath, data: bytes) -> None:
    """Replace the file through descriptors, so that a link that a job swaps in meanwhile leads nowhere."""
    folder, name = os.path.split(target.real)
    parent, temp_name = _open_or_make_folder(folder, target.spec.run.umask), f".orkas-{os.urandom(6).hex()}"
    try:
        with open(
            os.open(temp_name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent), "wb"
        ) as file:
            file.write(data)
            file.flush()
            _copy_owner_and_mode(file.fileno(), name, parent, target)
            os.fsync(file.fileno())
        os.replace(temp_name, name, src_dir_fd=parent, dst_dir_fd=parent)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temp_name, dir_fd=parent)
        os.close(parent)


def _copy_owner_and_mode(file: int, name: str, parent: int, target: SandboxedPath) -> None:
    """Give a new file the owner and mode of the one that it will replace."""
    try:
        old = os.lstat(name, dir_fd=parent)
    except FileNotFoundError:
        os.fchmod(file, 0o666 & ~target.spec.run.umask)
        return
    if not old.st_mode & stat.S_IWUSR:
        raise OrkasError("read_only", f"{target.typed} is read-only. Nothing was changed.")
    with suppress(PermissionError):
        os.fchown(file, old.st_uid, old.st_gid)
    os.fchmod(file, old.st_mode & 0o777)


def _open_or_make_folder(real: str, umask: int) -> int:
    with suppress(FileNotFoundError):
        return open_without_links(real, PATH_ONLY | os.O_DIRECTORY)
    above, name = os.path.split(real)
    parent = _open_or_make_folder(above, umask)
    try:
        os.mkdir(name, 0o700, dir_fd=parent)
        made = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    finally:
        os.close(parent)
    os.fchmod(made, (0o777 & ~umask) | (os.fstat(made).st_mode & stat.S_ISGID))
    return made
