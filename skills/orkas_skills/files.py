"""A skill's files: which there are, and which a path or a placeholder means."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from orkas_skills.errors import SkillError
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Skill, T, Tier
from orkas_skills.tiers import identity_of

_PLACEHOLDER = re.compile(
    r"(?:(?P<skill>\$?\{baseDir\}|\$\{CLAUDE_SKILL_DIR\}|\$CLAUDE_SKILL_DIR\b)"
    r"|\$\{CLAUDE_PLUGIN_ROOT\}|\$CLAUDE_PLUGIN_ROOT\b)(?P<rest>(?:/[\w.-]*\w)*)"
)
_CLUTTER = frozenset({".git", ".venv", "__pycache__", "node_modules", ".DS_Store"})
_PRIVATE = re.compile(r"\.git|\.env(\.(?!example$|sample$|template$).*)?", re.IGNORECASE)


def plugin_root(skill: Skill[Tier]) -> Path:
    """The folder that `${CLAUDE_PLUGIN_ROOT}` means. Outside a package, that is the skill's own."""
    if skill.shelf.places is None:
        return skill.folder
    above = [skill.shelf.root / path for path in (Path(skill.place), *Path(skill.place).parents)]
    marked = (folder for folder in above if any(folder.glob(".*-plugin/plugin.json")))
    by_layout = (folder.parent for folder in above[:-1] if folder.name == "skills")
    return next(marked, None) or next(by_layout, skill.shelf.root)


def expand(text: str, skill: Skill[Tier]) -> str:
    """Put real folders in place of the placeholders that skills use for their own."""
    folder, plugin = skill.folder, plugin_root(skill)

    def real(match: re.Match[str]) -> str:
        # Authors use each placeholder for both folders, so the one that has the file wins.
        bases = (folder, plugin) if match["skill"] else (plugin, folder)
        paths = [f"{base}{match['rest']}" for base in bases]
        return next(filter(os.path.exists, paths), paths[0])

    return _PLACEHOLDER.sub(real, text)


def locate(skills: SkillSet[T], skill: Skill[T], path: str, *within: str) -> Path:
    """The real file or folder that `path` means to `skill`: in its own folder or else its plugin's.

    Each of the subfolders `within` is tried too.
    """
    wanted = expand(path, skill)
    for base in (skill.folder, plugin_root(skill)):
        for subfolder in ("", *within):
            candidate = os.path.normpath(base / subfolder / wanted)
            if os.path.exists(candidate):
                real = Path(os.path.realpath(candidate))
                if not in_reach(skills, skill, real):
                    raise SkillError(
                        "out_of_reach", f"{path} is not among the files that {skill.id} may use."
                    )
                return real
    raise SkillError(
        "no_such_file", f"Skill {skill.id} has no file {path}. Read the skill to list its files."
    )


def in_reach(skills: SkillSet[T], skill: Skill[T], real: Path) -> bool:
    """A skill reaches its own files, those of usable skills on its shelf, and what they share there."""
    root = identity_of(skill.shelf.root)
    for folder in (real, *real.parents):
        identity = identity_of(folder)
        if identity in (skill.identity, root):
            return True
        owner = skills.by_folder.get(identity)
        if owner and not skill.place.startswith(f"{owner.place}/"):
            return owner.shelf is skill.shelf and skills.may_use(owner)
        if _PRIVATE.fullmatch(folder.name):
            return False
    return False


def walk(skills: SkillSet[T], skill: Skill[T], folder: Path) -> Iterator[tuple[str, Path]]:
    """The files beneath `folder`, nearest first, as (relative name, path). Nested skills keep theirs."""
    queue = [("", folder)]
    entered = {identity_of(folder)}
    for prefix, current in queue:
        for entry in _entries(current):
            path = Path(entry.path)
            if entry.is_symlink() and not (os.path.exists(path) and in_reach(skills, skill, path.resolve())):
                continue
            if entry.is_file():
                yield prefix + entry.name, path
            elif entry.is_dir() and (identity := identity_of(path)) not in entered:
                entered.add(identity)
                if identity not in skills.by_folder:
                    queue.append((f"{prefix}{entry.name}/", path))


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with suppress(PermissionError):
        shown = (e for e in os.scandir(folder) if e.name not in _CLUTTER and not _PRIVATE.fullmatch(e.name))
        return sorted(shown, key=lambda entry: entry.name)
    return []


def copy(skills: SkillSet[T], skill: Skill[T], destination: Path) -> list[str]:
    """Copy a skill so that it stands alone. Returns what was skipped: links out of its reach, mostly."""
    folder = skill.folder.resolve()
    skipped: list[str] = []

    def ignored(current: str, names: list[str]) -> set[str]:
        here = Path(current).resolve()
        unfit = [name for name in names if not is_fit(here, here / name)]
        skipped.extend(os.path.relpath(Path(current, name), folder) for name in unfit)
        return {*unfit, ".git", "__pycache__"}

    def is_fit(here: Path, path: Path) -> bool:
        if not (path.is_file() or path.is_dir()):
            return False
        real = path.resolve()
        return not path.is_symlink() or (in_reach(skills, skill, real) and not here.is_relative_to(real))

    shutil.copytree(folder, destination, ignore=ignored, dirs_exist_ok=True)
    return skipped
