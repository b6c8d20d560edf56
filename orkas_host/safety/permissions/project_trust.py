"""Store what the user has agreed to in each project. A repo's worktrees share one record."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from orkas_host.base.folders import Folders
from orkas_host.base.paths import path_and_parents
from orkas_host.base.stored import CachedReader, write_stored
from orkas_host.base.typed_json import parse_as
from orkas_host.safety.guard.repos import find_checkout, git_folders, list_entries, read_text

FORMAT = 1

_ADVICE = "Delete it, and run `orkas project install` in the project again."


@dataclass(frozen=True)
class Checkout:
    """This is what the last install in one checkout has left in force."""

    uses: tuple[str, ...]
    """These packages and environments are relative to the data folder."""
    rules: tuple[Any, ...]
    """These hold until the next install, so that no edit or broken file lifts them."""
    nested: tuple[str, ...] = ()
    """An install has run in these subfolders, which have skills of their own."""


@dataclass(frozen=True)
class Trust:
    path: str
    """This is the project's folder in the repo's main checkout."""
    id: str
    """Grants and secrets are stored under this. It is empty until the user first agrees."""
    agreed: dict[str, str] = field(default_factory=dict)
    """This maps the digest of each part that the user has agreed to, to the part's title."""
    checkouts: dict[str, Checkout] = field(default_factory=dict)
    owners: dict[str, str] = field(default_factory=dict)
    """This maps each name under which a part may have secrets or grants to the part's title."""
    names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """This maps a part's title to what it gave agents, as in `skill pdf`."""
    search_path: str = ""
    """The user agreed to the servers under this PATH. An agent that a desktop starts has next to none."""

    def rules_in(self, root: str) -> tuple[Any, ...]:
        """A worktree that has had no install of its own has the first checkout's rules."""
        checkout = self.checkouts.get(root) or next(iter(self.checkouts.values()), None)
        return checkout.rules if checkout else ()

    def nested_in(self, root: str) -> tuple[str, ...]:
        return self.checkouts[root].nested if root in self.checkouts else ()

    @property
    def roots(self) -> list[str]:
        """Return the project's folder in each checkout that still exists."""
        found = dict.fromkeys([*self.checkouts, *_in_worktrees(self.path)])
        return [root for root in found if os.path.isdir(root) and main_path(root) == self.path]


def read_trust(folders: Folders, root: str) -> Trust | None:
    file = _file_for(folders, main_path(root))
    try:
        return _reader_for(file).read(file)
    except FileNotFoundError:
        return None


def agreed_rules(folders: Folders, workspace: str) -> Iterator[tuple[Any, ...]]:
    """Yield the rules of every project around `workspace`, so that no file that comes or goes lifts any."""
    known = {entry.name for entry in list_entries(str(folders.projects))}
    pairs = (
        zip(path_and_parents(workspace), path_and_parents(main_path(workspace)), strict=False)
        if known
        else ()
    )
    for root, path in pairs:
        if (name := _file_name(path)) in known:
            yield _reader_for(file := folders.projects / name).read(file).rules_in(root)


def all_trust(folders: Folders) -> list[Trust]:
    return [_reader_for(file).read(file) for file in sorted(folders.projects.glob("*.json"))]


def write_trust(folders: Folders, trust: Trust) -> None:
    write_stored(_file_for(folders, trust.path), FORMAT, asdict(trust))


def delete_trust(folders: Folders, trust: Trust) -> None:
    _file_for(folders, trust.path).unlink(missing_ok=True)


def main_path(root: str) -> str:
    """Map a folder in a worktree to the main checkout. It counts only if the repo lists it too."""
    if (checkout := find_checkout(root)) is None or os.path.isdir(f"{checkout}/.git"):
        return root
    own, *common = git_folders(checkout)
    is_listed = common and os.path.dirname(own) == f"{common[0]}/worktrees" and _worktree_at(own) == checkout
    return common[0].removesuffix("/.git") + root.removeprefix(checkout) if is_listed else root


def _in_worktrees(path: str) -> Iterator[str]:
    main = find_checkout(path) or path
    for folder in (f"{main}/.git/worktrees", f"{path}/worktrees"):  # The second is a bare repo's.
        yield from (_worktree_at(entry.path) + path.removeprefix(main) for entry in list_entries(folder))


def _worktree_at(git_folder: str) -> str:
    pointer = read_text(f"{git_folder}/gitdir").strip()
    return os.path.realpath(os.path.join(git_folder, os.path.dirname(pointer)))


def _file_for(folders: Folders, path: str) -> Path:
    return folders.projects / _file_name(path)


def _file_name(path: str) -> str:
    return f"{hashlib.sha256(os.fsencode(path)).hexdigest()[:32]}.json"


@lru_cache(maxsize=64)
def _reader_for(_file: Path) -> CachedReader[Trust]:
    return CachedReader(FORMAT, partial(parse_as, Trust), _ADVICE)
