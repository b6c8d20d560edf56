"""The entries of a folder, without what git ignores or the sandbox hides. No link is followed."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from orkas_host.base.paths import lineage
from orkas_host.safety.guard.repos import checkout_of, git_folders
from orkas_host.safety.sandbox.paths import PathRules, open_exactly
from orkas_host.tools.files.globs import ignore_rules

MAX_IGNORE_BYTES = 1 << 20


class FolderEntry(NamedTuple):
    path: str
    is_folder: bool


class IgnoreRules(NamedTuple):
    """The ignore files that hold in a folder, the deepest first, each with its own folder."""

    files: tuple[tuple[str, GitIgnoreSpec], ...] = ()

    @classmethod
    def above(cls, folder: str, home: str) -> "IgnoreRules":
        """Of the folders from the repo's top down to, but without, `folder`."""
        top = checkout_of(folder)
        if top is None:
            return cls()
        ignoring = (
            cls()._with(top, f"{home}/.config/git/ignore")._with(top, f"{git_folders(top)[-1]}/info/exclude")
        )
        for each in reversed([*lineage(folder)][1:]):
            ignoring = ignoring.inside(each) if len(each) >= len(top) else ignoring
        return ignoring

    def inside(self, folder: str) -> "IgnoreRules":
        return self._with(folder, f"{folder}/.gitignore")

    def ignores(self, entry: FolderEntry) -> bool:
        for folder, spec in self.files:
            verdict = spec.check_file(
                entry.path[len(folder.rstrip("/")) + 1 :] + "/" * entry.is_folder
            ).include
            if verdict is not None:
                return verdict
        return False

    def _with(self, folder: str, file: str) -> "IgnoreRules":
        with (
            suppress(OSError),
            open(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as data,
        ):
            lines = (data.read(MAX_IGNORE_BYTES) or b"").decode("utf-8-sig", "replace").splitlines()
            return IgnoreRules(((folder, ignore_rules(lines)), *self.files))
        return self


def entries_in(folder: str, sandbox: PathRules, ignoring: IgnoreRules) -> list[FolderEntry]:
    handle = open_exactly(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with os.scandir(handle) as found:
            entries = [
                FolderEntry(os.path.join(folder, each.name), each.is_dir(follow_symlinks=False))
                for each in found
                if each.name != ".git"
            ]
    finally:
        os.close(handle)
    return sorted(each for each in entries if sandbox.by_rules(each.path) and not ignoring.ignores(each))


def files_in(top: str, sandbox: PathRules, home: str) -> Iterator[str]:
    """A folder that is asked for by name is searched even if it is ignored."""
    ignoring = IgnoreRules.above(top, home)
    ahead = [(top, IgnoreRules() if ignoring.ignores(FolderEntry(top, True)) else ignoring)]
    while ahead:
        folder, ignoring = ahead.pop()
        with suppress(OSError):
            entries = entries_in(folder, sandbox, ignoring := ignoring.inside(folder))
            yield from (each.path for each in entries if not each.is_folder)
            ahead += [(each.path, ignoring) for each in reversed(entries) if each.is_folder]
