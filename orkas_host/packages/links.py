"""Link skills into agents' own folders.

A link is a folder with a stub, which is ours only until it is edited. Version 0.1.0 made a symlink
into the skill's source instead, and such a one becomes a stub when the links next follow a change.
"""

import os
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from orkas_host.base.atomic import write_atomically
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.locks import locked
from orkas_host.base.paths import is_within, link_target
from orkas_host.base.stored import read_stored, write_stored
from orkas_host.base.text import escape_invisible
from orkas_host.base.typed_json import parse_as
from orkas_host.packages.disabled import read_disabled
from orkas_host.packages.registry import COMPANION, Package, Registry
from orkas_skills import manifest, stubs
from orkas_skills.errors import ManifestError
from orkas_skills.names import distinct_ids, parts_of
from orkas_skills.plugin import PluginFile
from orkas_skills.resolver import skills_in

FORMAT = 1


@dataclass(frozen=True)
class SkillLink:
    agent: str
    path: str
    name: str
    shelf: str
    """This is the label of the skill's source, under the key that the stored file has."""
    place: str
    root: str
    """This is the source's folder or, for a package, the one that holds all its versions."""
    is_package: bool

    @property
    def file(self) -> Path:
        return Path(self.path, manifest.FILE_NAME)

    @property
    def is_old_symlink(self) -> bool:
        return (target := link_target(self.path)) is not None and is_within(target, self.root)

    @property
    def stub(self) -> bytes | None:
        """Return the stub that is there, unless it has been edited."""
        with suppress(OSError):
            if not os.path.islink(self.path) and not self.file.is_symlink() and self.file.is_file():
                return data if stubs.is_stub(data := self.file.read_bytes()) else None
        return None

    @property
    def is_taken(self) -> bool:
        """Return whether something of the user's is in the link's place."""
        is_ours = self.is_old_symlink or self.stub is not None or _is_leftover(self.path)
        return os.path.lexists(self.path) and not is_ours


@dataclass(frozen=True)
class _StoredLinks:
    links: tuple[SkillLink, ...]


class SkillLinks:
    def __init__(self, folders: Folders) -> None:
        self._folders = folders

    def all(self) -> list[SkillLink]:
        try:
            return list(read_stored(self._folders.links, FORMAT, partial(parse_as, _StoredLinks)).links)
        except FileNotFoundError:
            return []

    def refresh(self) -> None:
        """Bring the links in line with the skills, after a change to those."""
        if self._folders.links.exists():
            with self.changing():
                pass

    @contextmanager
    def changing(self) -> Iterator[list[SkillLink]]:
        with locked(self._folders.locks / "links"):
            before = self.all()
            yield (links := list(before))
            packages, disabled = Registry(self._folders).names(), read_disabled(self._folders)
            links = [each for each in links if not each.is_package or each.shelf in packages]
            for gone in (each for each in before if each not in links):
                _remove(gone)
            for new in (each for each in links if each not in before):
                Path(new.path).parent.mkdir(parents=True, exist_ok=True)
            if links != before:
                write_stored(self._folders.links, FORMAT, asdict(_StoredLinks(tuple(links))))
            for link in links:
                with suppress(OrkasError, OSError):  # One that cannot be made must not hold up the others.
                    _write(link, self._stub_for(link, disabled))

    def _stub_for(self, link: SkillLink, disabled: Set[str]) -> str | None:
        """Return the skill's stub, unless it is disabled or is not in its package's present version."""
        folder, place = Path(link.root, link.place), link.place
        qualifiers = parts_of(place)[:-1]
        if link.is_package:
            package = Registry(self._folders).get(link.shelf)
            if file := _plugin_file(package, link):
                is_usable = package.record.enabled and f"{link.shelf}/{file.place}" not in disabled
                return _stub_for_file(package, file) if is_usable else None
            places = [each.place for each in package.record.release.contents.skills if each.name == link.name]
            if not package.record.enabled or not (places or (package.has_companion and not place)):
                return None
            place = place if place in places or not places else places[0]
            folder = package.tree / place if places else package.state / COMPANION
            qualifiers = parts_of(distinct_ids(link.name, places)[places.index(place)])[:-1] if places else []
        if f"{link.shelf}/{place}" in disabled:
            return None
        return _stub_from(folder, link.name, [link.shelf, *qualifiers])


def _plugin_file(package: Package, link: SkillLink) -> PluginFile | None:
    files = (file for plugin in package.record.release.contents.plugins for file in plugin.files)
    return next((file for file in files if file.place == link.place), None)


def _stub_for_file(package: Package, file: PluginFile) -> str | None:
    for skill in skills_in([package.skill_source]).everything:
        if skill.place == file.place:
            description, user_only = escape_invisible(skill.description), skill.manifest.user_only
            return stubs.stub_for(skill.name, description, skill.qualified_id, user_only=user_only)
    return None


def _stub_from(folder: Path, name: str, qualifiers: Sequence[str]) -> str | None:
    """Return the stub's text, or None if the skill is gone or does not load."""
    with suppress(ManifestError, FileNotFoundError, NotADirectoryError):
        if file := manifest.pick_file(os.listdir(folder)):
            loaded = manifest.load(folder / file, name)
            # The id is qualified, so that a skill that takes over the name does not take over the link.
            id = ":".join([*qualifiers, loaded.name])
            return stubs.stub_for(name, escape_invisible(loaded.description), id, user_only=loaded.user_only)
    return None


def _write(link: SkillLink, stub: str | None) -> None:
    if stub is None:
        _remove(link)
    elif link.stub != stub.encode() and not link.is_taken:
        if link.is_old_symlink:
            os.unlink(link.path)
        link.file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(link.file, stub)


def _remove(link: SkillLink) -> None:
    if link.is_old_symlink:
        os.unlink(link.path)
    elif link.stub is not None:
        link.file.unlink()
        with suppress(OSError):  # The user's own files keep the folder.
            os.rmdir(link.path)


def _is_leftover(path: str) -> bool:
    """Return whether it is a folder with only hidden files, as a killed write or a file manager leaves."""
    with suppress(OSError):
        return not os.path.islink(path) and all(name.startswith(".") for name in os.listdir(path))
    return False
