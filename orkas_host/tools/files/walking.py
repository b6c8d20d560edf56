"""The entries of a folder, without what git ignores or the sandbox hides. No link is followed."""

import os
from collections.abc import Iterator
from contextlib import suppress

from orkas_host.safety.gitignore import FolderEntry, IgnoreRules
from orkas_host.safety.sandbox.paths import PathRules, open_without_links


def entries_in(folder: str, rules: PathRules, ignored: IgnoreRules) -> list[FolderEntry]:
    prefix = os.path.join(folder, "")
    handle = open_without_links(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with os.scandir(handle) as found:
            entries = [
                FolderEntry(prefix + each.name, each.is_dir(follow_symlinks=False))
                for each in found
                if each.name != ".git"
            ]
    finally:
        os.close(handle)
    return sorted(each for each in entries if rules.access_to(each.path) and not ignored.ignores(each))


def files_in(top: str, rules: PathRules, home: str) -> Iterator[str]:
    """Yield the files below `top`, which is searched even if git ignores it, since it was asked for."""
    ignored = IgnoreRules.above(top, home)
    pending = [(top, IgnoreRules() if ignored.ignores(FolderEntry(top, True)) else ignored)]
    while pending:
        folder, ignored = pending.pop()
        with suppress(OSError):
            entries = entries_in(folder, rules, ignored := ignored.inside(folder))
            yield from (each.path for each in entries if not each.is_folder)
            pending += [(each.path, ignored) for each in reversed(entries) if each.is_folder]
