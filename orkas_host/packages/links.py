"""Skills that are linked into agents' own folders. A link is ours only while it leads into its shelf."""

import os
from collections.abc import Iterator, Set
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.locks import locked
from orkas_host.base.paths import is_within, target_of
from orkas_host.base.shapes import shaped
from orkas_host.base.stored import read_stored, write_stored
from orkas_host.packages.disabled import read_disabled
from orkas_host.packages.registry import COMPANION, Registry

FORMAT = 1


@dataclass(frozen=True)
class Link:
    agent: str
    path: str
    name: str
    shelf: str
    """The label of the skill's shelf."""
    place: str
    root: str
    """The shelf's folder or, for a package, the one that holds all its versions."""
    is_package: bool

    @property
    def is_in_place(self) -> bool:
        return (target := target_of(self.path)) is not None and is_within(target, self.root)

    @property
    def is_taken(self) -> bool:
        """By something of the user's."""
        return os.path.lexists(self.path) and not self.is_in_place


@dataclass(frozen=True)
class _Record:
    links: tuple[Link, ...]


class Links:
    def __init__(self, folders: Folders) -> None:
        self._folders = folders

    def all(self) -> list[Link]:
        try:
            return list(read_stored(self._folders.links, FORMAT, partial(shaped, _Record)).links)
        except FileNotFoundError:
            return []

    def follow(self) -> None:
        """Bring the links in line with the packages, after a change to those."""
        if self._folders.links.exists():
            with self.changing():
                pass

    @contextmanager
    def changing(self) -> Iterator[list[Link]]:
        with locked(self._folders.locks / "links"):
            before = self.all()
            yield (links := list(before))
            packages, disabled = Registry(self._folders).names(), read_disabled(self._folders)
            links = [each for each in links if not each.is_package or each.shelf in packages]
            for gone in (each for each in before if each not in links and each.is_in_place):
                os.unlink(gone.path)
            for new in (each for each in links if each not in before):
                Path(new.path).parent.mkdir(parents=True, exist_ok=True)
            if links != before:
                write_stored(self._folders.links, FORMAT, asdict(_Record(tuple(links))))
            for link in links:
                with suppress(OrkasError, OSError):  # One that cannot be made must not hold up the others.
                    _point(link, self._target(link, disabled))

    def _target(self, link: Link, disabled: Set[str]) -> Path | None:
        """None while the skill is disabled, or is not in its package's present version."""
        folder, place = Path(link.root, link.place), link.place
        if link.is_package:
            package = Registry(self._folders).get(link.shelf)
            places = [each.place for each in package.record.release.contents.skills if each.name == link.name]
            if not package.record.enabled or not (places or (package.has_companion and not place)):
                return None
            place = place if place in places or not places else places[0]
            folder = package.tree / place if places else package.state / COMPANION
        return folder if folder.is_dir() and f"{link.shelf}/{place}" not in disabled else None


def _point(link: Link, target: Path | None) -> None:
    if link.is_taken or target_of(link.path) == (target and str(target)):
        return
    if target is None:
        os.unlink(link.path)
        return
    (path := Path(link.path)).parent.mkdir(parents=True, exist_ok=True)
    (draft := path.with_name(f".{path.name}.orkas")).unlink(missing_ok=True)
    draft.symlink_to(target)
    draft.replace(path)
