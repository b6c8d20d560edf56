"""A home of links to the user's files. What an agent saves or deletes there is carried back."""

import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from orkas_host.base.errors import describe

_Stamp = tuple[int, int, int] | None


class OverlayHome:
    def __init__(self, home: Path, folder: Path, linked: Iterable[Path]) -> None:
        self._home = home
        self._folder = folder
        self._stamps = {real: _stamp(real) for real in linked if real.exists()}
        for real in self._stamps:
            (link := self._place_of(real)).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(real)

    def carry_back(self, but: Path) -> Iterator[str]:
        """Gives what the user should know."""
        for real, stamp in self._stamps.items():
            if not os.path.lexists(self._place_of(real)) and real.is_file() and _stamp(real) == stamp:
                real.unlink()  # As at a logout.
        for saved in sorted(self._folder.rglob("*")):
            real = self._home / saved.relative_to(self._folder)
            if saved.is_file() and saved != but and not (saved.is_symlink() and real in self._stamps):
                try:
                    yield from self._keep(saved, real)
                except OSError as error:
                    yield f"{real} could not be saved: {describe(error)}"

    def _keep(self, saved: Path, real: Path) -> Iterator[str]:
        if _stamp(real) == self._stamps.get(real):
            (real := real.resolve()).parent.mkdir(parents=True, exist_ok=True)
            os.replace(shutil.copy(saved, _beside(real)), real)
        elif saved.read_bytes() != real.read_bytes():
            yield keep_beside(saved, real)

    def _place_of(self, real: Path) -> Path:
        return self._folder / real.relative_to(self._home)


def keep_beside(saved: Path, real: Path) -> str:
    kept = shutil.copy(saved, _beside(real))
    return f"{real} was left as it is. What this run saved in its place is in {kept}."


def _beside(real: Path) -> Path:
    return real.with_name(f"{real.name}.orkas-{os.urandom(3).hex()}")


def _stamp(path: Path) -> _Stamp:
    return ((status := path.stat()).st_ino, status.st_size, status.st_mtime_ns) if path.exists() else None
