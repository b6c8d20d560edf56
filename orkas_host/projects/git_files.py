"""Tell a project's files from those that only this machine has, such as `.env` and `node_modules`."""

import os
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache

from orkas_host.safety.guard.repos import find_checkout, git_folders, list_entries
from orkas_skills.tiers import Watch, watch_nothing

INSTALL_FOLDERS = frozenset({".venv", "node_modules"})


def may_be_tracked(path: str, watch: Watch = watch_nothing) -> bool:
    """Return whether git has a file at or below `path`. Without a readable index, any file may have come."""
    if (checkout := find_checkout(path)) in (None, path):
        return True
    watch(git_folder := git_folders(str(checkout))[0])
    try:
        status = os.stat(index := f"{git_folder}/index")
        names = _tracked_paths(index, (status.st_ino, status.st_ctime_ns))
    except FileNotFoundError:
        return False
    except Exception:  # The parser raises many kinds of errors.
        return True
    prefix = os.fsencode(f"{os.path.relpath(path, checkout)}/")
    at = bisect_left(names, prefix)
    return at < len(names) and names[at].startswith(prefix)


def local_only_paths(top: str, watch: Watch = watch_nothing) -> Iterator[str]:
    """Yield the files and folders below `top` that are ignored or installed, and that no clone has."""
    from orkas_host.safety.gitignore import FolderEntry, IgnoreRules  # Slow to import.

    rules = IgnoreRules.above(top, os.path.expanduser("~"))
    waiting = [(top, IgnoreRules() if rules.ignores(FolderEntry(top, True)) else rules)]
    for folder, outer in waiting:
        rules = outer.inside(folder)
        for each in (each for each in list_entries(folder) if each.name != ".git"):
            entry = FolderEntry(each.path, each.is_dir(follow_symlinks=False))
            is_ignored = each.name in INSTALL_FOLDERS or rules.ignores(entry)
            if is_ignored and not may_be_tracked(entry.path, watch):
                yield entry.path
            elif entry.is_folder:
                waiting.append((entry.path, rules))


@lru_cache(maxsize=8)
def _tracked_paths(index: str, _version: object) -> list[bytes]:
    from dulwich.index import Index  # Slow to import.

    return sorted(name.rstrip(b"/") + b"/" for name in Index(index))
