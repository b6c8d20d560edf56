"""New state is made aside and switched to in one step."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from orkas_host.base.disk import keep_reserve
from orkas_host.base.folders import Folders, private
from orkas_host.base.locks import locked


def write_atomically(path: Path, text: str, *, keep_mode: bool = False) -> None:
    path = path.resolve()  # A link, as dotfile managers make, stays a link.
    descriptor, draft = tempfile.mkstemp(dir=private(path.parent), prefix=f".{path.name}.")
    try:
        with open(descriptor, "w", encoding="utf-8", newline="") as file:
            file.write(text)
            file.flush()
            if keep_mode and path.exists():
                shutil.copymode(path, draft)
            os.fsync(descriptor)
        os.replace(draft, path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        Path(draft).unlink(missing_ok=True)


def make_durable(folder: Path) -> None:
    """Make the renames in `folder` outlast a power cut, where what follows depends on their order."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def staged(folders: Folders) -> Iterator[Path]:
    """Lend an empty folder from which a rename can reach the data folder."""
    with ExitStack() as stack:
        with locked(folders.locks / "staging"):
            _clear_dead_lots(private(folders.staging))
            keep_reserve(folders)
            lot = Path(tempfile.mkdtemp(dir=folders.staging))
            stack.enter_context(locked(lot / "lock"))
        try:
            yield private(lot / "work")
        finally:
            delete(lot / "work")
            with locked(folders.locks / "staging"):
                delete(lot)


def sweep(folder: Path, days: int) -> None:
    """Delete the entries of a cache folder that have not changed for that long."""
    for entry in os.scandir(private(folder)):
        with suppress(OSError):
            if time.time() - entry.stat(follow_symlinks=False).st_mtime > days * 24 * 3600:
                delete(Path(entry)) if entry.is_dir(follow_symlinks=False) else os.unlink(entry)


def _clear_dead_lots(staging: Path) -> None:
    """Delete what killed commands left behind."""
    for lot in staging.iterdir():
        with suppress(OSError), locked(lot / "lock", wait=False):
            delete(lot)


def delete(folder: Path) -> None:
    """Leftovers that cannot be deleted must not fail the command."""
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
        for parent, subfolders, _ in os.walk(folder):  # A build can leave read-only folders, as Go does.
            for path in (parent, *(f"{parent}/{name}" for name in subfolders)):
                with suppress(OSError):
                    if not os.path.islink(path):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)
