"""Copying a skill so that it stands alone."""

import os
import re
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from orkas_skills import files, manifest
from orkas_skills.errors import ManifestError
from orkas_skills.placeholders import PLACEHOLDER, Placeholders
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Skill, T

_NOT_COPIED = frozenset({".git", "__pycache__"})
_SIBLING = re.compile(r"(?<![\w./])(?:\.\./)+[\w.-]*\w(?:/[\w.-]*\w)*")


def copy(skills: SkillSet[T], skill: Skill[T], destination: Path) -> list[str]:
    """Returns what was skipped: links that lead nowhere or out of the skill's reach, and special files."""
    folder = skill.folder.resolve()
    skipped = []
    for current, subfolders, names in os.walk(folder):
        subfolders[:] = set(subfolders) - _NOT_COPIED
        for path in (Path(current, name) for name in (*subfolders, *names) if name not in _NOT_COPIED):
            if not _copy_entry(skills, skill, path, folder, destination / path.relative_to(folder)):
                skipped.append(str(path.relative_to(folder)))
    return sorted(skipped)


def outside_references(skills: SkillSet[T], skill: Skill[T]) -> list[str]:
    """The references in a skill's Markdown that work now, and would not in a copy of its folder."""
    places = Placeholders(skill)
    found: dict[str, str] = {}
    for name, file in files.walk(skills, skill, skill.folder):
        with suppress(ManifestError):
            text = manifest.read_text(file) if name.lower().endswith(".md") else ""
            found |= {
                match[0]: places.meaning(match) for match in PLACEHOLDER.finditer(text) if match["rest"]
            }
            found |= {match[0]: f"{file.parent}/{match[0]}" for match in _SIBLING.finditer(text)}
    paths = {reference: Path(os.path.normpath(path)) for reference, path in found.items()}
    return [
        each for each, path in paths.items() if os.path.exists(path) and not path.is_relative_to(skill.folder)
    ]


def _copy_entry(skills: SkillSet[T], skill: Skill[T], path: Path, folder: Path, copy: Path) -> bool:
    if not (os.path.isfile(path) or os.path.isdir(path)):
        return False
    real = path.resolve()
    if not path.is_symlink():
        copy.mkdir() if path.is_dir() else _copy_file(path, copy)
    elif real.is_relative_to(folder):
        copy.symlink_to(os.path.relpath(real, path.parent))
    elif files.obstacle_to(skills, skill, real):
        return False
    elif real.is_file():
        _copy_file(real, copy)
    else:
        for name, file in files.walk(skills, skill, real):
            _copy_file(file, copy / name)
    return True


def _copy_file(file: Path, copy: Path) -> None:
    """The copy is for editing, even if the original is read-only."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(file, copy)
    copy.chmod(file.stat().st_mode & 0o777 | stat.S_IWUSR)
