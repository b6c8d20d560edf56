"""Give the ecosystems read access to a package's tree, and collect what they find."""

import hashlib
import json
import os
import posixpath
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from orkas_host.base.errors import describe_error
from orkas_host.packages.records import Declaration, Omission, Program
from orkas_pkg.local_edits import digest_of

T = TypeVar("T")

MAX_MANIFEST_BYTES = 4 << 20

_NOT_FOR_USE = re.compile(
    r"\..*|assets|evals?|examples?|fixtures?|node_modules|references?|site-packages|templates?|tests?"
)


@dataclass
class Findings:
    description: str = ""
    programs: list[Program] = field(default_factory=list)
    declarations: list[Declaration] = field(default_factory=list)
    unusable: list[Omission] = field(default_factory=list)

    def attempt(self, file: str, read: Callable[[], T]) -> T | None:
        """Call `read`. If the manifest is invalid, record that and go on with the rest of the package."""
        try:
            return read()
        except (OSError, ValueError, RecursionError) as error:
            cause = "it is not UTF-8 text" if isinstance(error, UnicodeError) else describe_error(error)
            self.unusable.append(Omission(file, f"cannot be read: {cause}"))
            return None


@dataclass(frozen=True)
class Layout:
    tree: Path
    files: Set[str]
    root: str
    """This is the package's own folder in the tree. Only what is declared there gives commands."""
    skills: Set[str]
    other_skills: Set[str]
    server_scripts: Set[str] = frozenset()
    """The plugins' servers run these, which need the manifests above them as a skill does."""

    def at_root(self, name: str) -> str | None:
        return path if (path := posixpath.join(self.root, name)) in self.files else None

    def nearest(self, name: str, path: str) -> str | None:
        files = (posixpath.join(folder, name) for folder in _ancestors(path))
        return next((file for file in files if file in self.files), None)

    def manifests(self, name: str) -> Iterator[tuple[str, str]]:
        """Yield each such file in or above a skill, or in `scripts` there, with the folder that it serves."""
        for folder in sorted(self._manifest_folders):
            for path in (posixpath.join(folder, name), posixpath.join(folder, "scripts", name)):
                if path in self.files and (self.skills or self.server_scripts or path == self.at_root(name)):
                    yield path, "" if folder == self.root else folder

    def scripts(self, suffix: str) -> Iterator[str]:
        """Return the skills' own scripts, and those that they share in a `scripts` folder above them."""
        named = (path for path in self.files if path.endswith(suffix) and self.skills)
        return (path for path in sorted(named) if self._belongs_to_skill(path))

    def text(self, path: str) -> str:
        return re.sub("\r\n?", "\n", self.read(path).decode("utf-8-sig"))

    def read(self, path: str) -> bytes:
        with (self.tree / path).open("rb") as file:
            if len(data := file.read(MAX_MANIFEST_BYTES + 1)) > MAX_MANIFEST_BYTES:
                raise ValueError(f"it is over {MAX_MANIFEST_BYTES >> 20} MiB")
        return data

    def json(self, path: str) -> dict[str, Any]:
        if not isinstance(value := json.loads(self.read(path)), dict):
            raise ValueError("it is not a JSON object")
        return value

    def digest(self, paths: Iterable[str | None], *settings: object) -> str:
        """Hash those `paths` that are files, and the `settings`. The result is empty if there is neither."""
        files = filter(Path.is_file, (self.tree / path for path in paths if path and path in self.files))
        parts = [*map(digest_of, files), *map(ascii, filter(None, settings))]
        return hashlib.sha256("".join(parts).encode()).hexdigest() if parts else ""

    def real(self, path: str) -> str:
        """Return the file of the tree that `path` leads to through any links, or else an empty string."""
        real = os.path.relpath(os.path.realpath(self.tree / path), os.path.realpath(self.tree))
        return real if real in self.files else ""

    def all_named(self, pattern: str) -> list[str]:
        return sorted(path for path in self.files if re.fullmatch(f"(.*/)?({pattern})", path))

    def copy_to(self, destination: Path) -> Path:
        """Copy the tree without the files that the user has added, which may hold a key."""

        def others(folder: str, names: list[str]) -> list[str]:
            place = Path(folder).relative_to(self.tree)
            unlisted = (Path(folder, name) for name in names if (place / name).as_posix() not in self.files)
            return [path.name for path in unlisted if path.is_symlink() or not path.is_dir()]

        return Path(shutil.copytree(self.tree, destination, symlinks=True, ignore=others))

    @cached_property
    def _manifest_folders(self) -> set[str]:
        above = {folder for each in (*self.skills, *self.server_scripts) for folder in _ancestors(each)}
        return {self.root, *(folder for folder in above if len(folder) > len(self.root))}

    def _belongs_to_skill(self, path: str) -> bool:
        for folder in _ancestors(posixpath.dirname(path)):
            above, name = posixpath.split(folder)
            if folder in self.skills or (name == "scripts" and above in self._manifest_folders):
                return True
            if folder in self.other_skills or _NOT_FOR_USE.fullmatch(name):
                return False
        return False


def rewrite(file: Path, text: str) -> None:
    """Replace a file in a copy of the tree. It may be a link of the user's, which must not be followed."""
    file.unlink()
    file.write_text(text, encoding="utf-8")


def _ancestors(place: str) -> Iterator[str]:
    while place:
        yield place
        place = posixpath.dirname(place)
    yield ""
