"""Find the project that a folder lies in."""

import os

from orkas_host.base.paths import path_and_parents

MANIFEST, LOCK = "orkas.toml", "orkas-lock.json"
SKILL_FOLDERS = {
    agent: f".{agent}/skills"
    for agent in ("agents", "claude", "codex", "cursor", "gemini", "github", "opencode")
}


def find_root(folder: str) -> str | None:
    """Return the nearest folder with a manifest, or else the checkout's top, or else one with skills."""
    folders = [*path_and_parents(folder)]
    for marker in ([MANIFEST], [".git"], SKILL_FOLDERS.values()):
        for each in folders:
            is_marked = any(os.path.lexists(f"{each}/{name}") for name in marker)
            if is_marked and (MANIFEST in marker or not is_home(each)):
                return each
    return None


def is_home(folder: str) -> bool:
    """The skill folders in the home folder are agents' global ones, and no project's."""
    return folder == os.path.realpath(os.path.expanduser("~"))
