"""Give an agent a home of links to the user's files, and copy back what it saves or deletes there."""

import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from orkas_host.base.errors import describe_error

_Version = tuple[int, int, int] | None


class OverlayHome:
    def __init__(self, home: Path, folder: Path, linked: Iterable[Path]) -> None:
        self._home = home
        self._folder = folder
        self._versions = {real: _version_of(real) for real in linked if real.exists()}
        for real in self._versions:
            (link := self._overlay_path(real)).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(real)

    def copy_back(self, skip: Path) -> Iterator[str]:
        """Apply the agent's changes to the real home, and yield warnings for the user."""
        for real, version in self._versions.items():
            if (
                not os.path.lexists(self._overlay_path(real))
                and real.is_file()
                and _version_of(real) == version
            ):
                real.unlink()  # The agent has deleted it, as at a logout.
        for saved in sorted(self._folder.rglob("*")):
            real = self._home / saved.relative_to(self._folder)
            if saved.is_file() and saved != skip and not (saved.is_symlink() and real in self._versions):
                try:
                    yield from self._keep(saved, real)
                except OSError as error:
                    yield f"{real} could not be saved: {describe_error(error)}"

    def _keep(self, saved: Path, real: Path) -> Iterator[str]:
        if _version_of(real) == self._versions.get(real):
            (real := real.resolve()).parent.mkdir(parents=True, exist_ok=True)
            os.replace(shutil.copy(saved, _temp_name_beside(real)), real)
        elif saved.read_bytes() != real.read_bytes():
            yield keep_beside(saved, real)

    def _overlay_path(self, real: Path) -> Path:
        return self._folder / real.relative_to(self._home)


def keep_beside(saved: Path, real: Path) -> str:
    kept = shutil.copy(saved, _temp_name_beside(real))
    return f"{real} was left as it is. What this run saved in its place is in {kept}."


def _temp_name_beside(real: Path) -> Path:
    return real.with_name(f"{real.name}.orkas-{os.urandom(3).hex()}")


def _version_of(path: Path) -> _Version:
    return ((status := path.stat()).st_ino, status.st_size, status.st_mtime_ns) if path.exists() else None
