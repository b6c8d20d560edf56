"""Find the project that a folder lies in."""

import os
from collections.abc import Sequence
from itertools import takewhile

from orkas_host.base.paths import path_and_parents

MANIFEST, LOCK = "orkas.toml", "orkas-lock.json"
SKILL_FOLDERS = tuple(
    f".{agent}/skills" for agent in ("agents", "claude", "codex", "cursor", "gemini", "github", "opencode")
)


def find_root(folder: str) -> str | None:
    """Return the nearest folder that has a manifest, or that is a checkout's top and has skills.

    Failing those, it is the nearest checkout's top, or the nearest folder with skills.
    """
    top = None
    for each in path_and_parents(folder):
        is_top = _has(each, [".git"]) and not is_home(each)
        if _has(each, [MANIFEST]) or (is_top and has_skills(each)):
            return each
        top = top or (each if is_top else None)
    return top or next(filter(has_skills, path_and_parents(folder)), None)


def nested_folders(root: str, folder: str) -> tuple[str, ...]:
    """Return the folders on the way up to `root` that have skills, as a monorepo's packages do."""
    below = takewhile(root.__ne__, path_and_parents(folder))
    return tuple(os.path.relpath(each, root) for each in below if has_skills(each))


def has_skills(folder: str) -> bool:
    return _has(folder, SKILL_FOLDERS) and not is_home(folder)


def is_home(folder: str) -> bool:
    """The skill folders in the home folder are agents' global ones, and no project's."""
    return folder == os.path.realpath(os.path.expanduser("~"))


def _has(folder: str, names: Sequence[str]) -> bool:
    return any(os.access(f"{folder}/{name}", os.F_OK, follow_symlinks=False) for name in names)
