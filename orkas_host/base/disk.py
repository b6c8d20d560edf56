"""Say which disk is full, and keep some space in reserve for revoking and repairing."""

import errno
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from orkas_host.base.folders import Folders

RESERVE = "reserve"
RESERVE_BYTES = 512 << 10

_NEARLY_FULL = 4 * RESERVE_BYTES
_NEXT_STEP = "Free some space there, and try again. `orkas doctor --repair` removes scripts' old temp files."


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def advice_on_full_disk(path: object) -> str:
    """Say which disk is full. If the error names no file, look at the disks that the host uses."""
    with suppress(OSError):
        if isinstance(path, str | Path) and os.path.isabs(path):
            return f"The disk mounted at {_mount_point(Path(path))} is full. {_NEXT_STEP}"
        folders = (*Folders.for_user(), Path(os.environ.get("TMPDIR") or tempfile.tempdir or "/tmp"), Path())
        if _free_bytes(fullest := min(map(_mount_point, folders), key=_free_bytes)) < 64 << 20:
            return f"The disk mounted at {fullest} is full. {_NEXT_STEP}"
    return f"`df -h` shows which disk is full. {_NEXT_STEP}"


def keep_reserve(folders: Folders) -> None:
    with suppress(OSError):
        if not (folders.state / RESERVE).exists() and _free_bytes(folders.state) > _NEARLY_FULL:
            (folders.state / RESERVE).write_bytes(bytes(RESERVE_BYTES))


def release_reserve(folders: Folders, *, only_if_full: bool = True) -> None:
    with suppress(OSError):
        if not only_if_full or _free_bytes(folders.state) < RESERVE_BYTES:
            (folders.state / RESERVE).unlink()


def _free_bytes(path: Path) -> int:
    return shutil.disk_usage(path).free


def _mount_point(path: Path) -> Path:
    real = path.resolve()
    return next(folder for folder in (real, *real.parents) if os.path.ismount(folder))
