"""New state is made aside and switched to in one step."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from orkas_host.base.disk import keep_reserve
from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.base.locks import locked


def write_atomically(path: Path, text: str | bytes, *, keep_mode: bool = False) -> None:
    path = path.resolve()  # A link, as dotfile managers make, stays a link.
    descriptor, temp_file = tempfile.mkstemp(dir=ensure_private_folder(path.parent), prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(text.encode() if isinstance(text, str) else text)
            file.flush()
            if keep_mode and path.exists():
                shutil.copymode(path, temp_file)
            os.fsync(descriptor)
        os.replace(temp_file, path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        Path(temp_file).unlink(missing_ok=True)


def fsync_folder(folder: Path) -> None:
    """Make the renames in `folder` outlast a power cut, where what follows depends on their order."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def staging_folder(folders: Folders) -> Iterator[Path]:
    """Yield a temporary folder on the data folder's disk, so that its contents can be renamed into place."""
    with ExitStack() as stack:
        with locked(folders.locks / "staging"):
            _delete_abandoned(ensure_private_folder(folders.staging))
            keep_reserve(folders)
            folder = Path(tempfile.mkdtemp(dir=folders.staging))
            stack.enter_context(locked(folder / "lock"))
        try:
            yield ensure_private_folder(folder / "work")
        finally:
            delete_tree(folder / "work")
            with locked(folders.locks / "staging"):
                delete_tree(folder)


def delete_older_than(folder: Path, days: int, prefix: str = "") -> None:
    """Delete the entries of a cache folder that have not changed for that long."""
    for entry in (each for each in os.scandir(ensure_private_folder(folder)) if each.name.startswith(prefix)):
        with suppress(OSError):
            if time.time() - entry.stat(follow_symlinks=False).st_mtime > days * 24 * 3600:
                if entry.is_dir(follow_symlinks=False):
                    delete_tree(Path(entry))
                else:
                    os.unlink(entry)


def _delete_abandoned(staging: Path) -> None:
    """Delete what killed commands left behind."""
    for folder in staging.iterdir():
        with suppress(OSError), locked(folder / "lock", wait=False):
            delete_tree(folder)


def delete_tree(folder: Path) -> None:
    """Delete as much of `folder` as possible. Leftovers must not fail the command."""
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
        for parent, subfolders, _ in os.walk(folder):  # A build can leave read-only folders, as Go does.
            for path in (parent, *(f"{parent}/{name}" for name in subfolders)):
                with suppress(OSError):
                    if not os.path.islink(path):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)
