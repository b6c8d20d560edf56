"""Tell which files git ignores, without running git."""

import os
from contextlib import suppress
from typing import NamedTuple

from orkas_host.base.globs import IgnoreFile
from orkas_host.base.paths import path_and_parents
from orkas_host.safety.guard.repos import find_checkout, git_folders

MAX_IGNORE_BYTES = 1 << 20


class FolderEntry(NamedTuple):
    path: str
    is_folder: bool


class IgnoreRules(NamedTuple):
    """The ignore files that hold in a folder, the deepest first, each with its own folder."""

    files: tuple[tuple[str, IgnoreFile], ...] = ()
    ignores_all: bool = False
    """This is true inside an ignored folder."""

    @classmethod
    def above(cls, folder: str, home: str) -> "IgnoreRules":
        """Return the rules of the folders from the repo's top down to, but without, `folder`."""
        top = find_checkout(folder)
        if top is None:
            return cls()
        ignored = cls()._with(top, f"{home}/.config/git/ignore")
        ignored = ignored._with(top, f"{git_folders(top)[-1]}/info/exclude")
        for each in reversed([*path_and_parents(folder)][1:]):
            ignored = ignored.inside(each) if len(each) >= len(top) else ignored
        return ignored

    def inside(self, folder: str) -> "IgnoreRules":
        is_below_top = self.ignores_all or any(len(folder) > len(each) for each, _ in self.files)
        if is_below_top and self.ignores(FolderEntry(folder, True)):
            return IgnoreRules(ignores_all=True)
        return self._with(folder, f"{folder}/.gitignore")

    def ignores(self, entry: FolderEntry) -> bool:
        for folder, file in () if self.ignores_all else self.files:
            verdict = file.ignores(entry.path[len(folder.rstrip("/")) + 1 :], is_folder=entry.is_folder)
            if verdict is not None:
                return verdict
        return self.ignores_all

    def _with(self, folder: str, file: str) -> "IgnoreRules":
        with (
            suppress(OSError),
            open(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as data,
        ):
            lines = (data.read(MAX_IGNORE_BYTES) or b"").decode("utf-8-sig", "replace").splitlines()
            return IgnoreRules(((folder, IgnoreFile(lines)), *self.files))
        return self
