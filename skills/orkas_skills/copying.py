"""Copy a skill so that it stands alone."""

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
    """Copy a skill, and return what was skipped: special files, and links that are broken or out of reach."""
    folder = skill.folder.resolve()
    skipped = []
    for current, subfolders, names in os.walk(folder):
        subfolders[:] = set(subfolders) - _NOT_COPIED
        for path in (Path(current, name) for name in (*subfolders, *names) if name not in _NOT_COPIED):
            if not _copy_entry(skills, skill, path, folder, destination / path.relative_to(folder)):
                skipped.append(str(path.relative_to(folder)))
    return sorted(skipped)


def outside_references(skills: SkillSet[T], skill: Skill[T]) -> list[str]:
    """Return the references in a skill's Markdown that work now, and would not in a copy of its folder."""
    placeholders = Placeholders(skill)
    found: dict[str, str] = {}
    for name, file in files.walk(skills, skill, skill.folder):
        with suppress(ManifestError):
            text = manifest.read_text(file) if name.lower().endswith(".md") else ""
            with_paths = (match for match in PLACEHOLDER.finditer(text) if match["rest"])
            found |= {match[0]: placeholders.resolve(match) for match in with_paths}
            found |= {match[0]: f"{file.parent}/{match[0]}" for match in _SIBLING.finditer(text)}
    paths = {reference: Path(os.path.normpath(path)) for reference, path in found.items()}
    outside = (reference for reference, path in paths.items() if not path.is_relative_to(skill.folder))
    return [reference for reference in outside if os.path.exists(paths[reference])]


def _copy_entry(skills: SkillSet[T], skill: Skill[T], path: Path, folder: Path, copy: Path) -> bool:
    if not (os.path.isfile(path) or os.path.isdir(path)):
        return False
    real = path.resolve()
    if not path.is_symlink() and path.is_dir():
        copy.mkdir()
    elif not path.is_symlink():
        _copy_file(path, copy)
    elif real.is_relative_to(folder):
        copy.symlink_to(os.path.relpath(real, path.parent))
    elif files.why_out_of_reach(skills, skill, real):
        return False
    elif real.is_file():
        _copy_file(real, copy)
    else:
        for name, file in files.walk(skills, skill, real):
            _copy_file(file, copy / name)
    return True


def _copy_file(file: Path, copy: Path) -> None:
    """Make a writable copy, even if the original is read-only."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(file, copy)
    copy.chmod(file.stat().st_mode & 0o777 | stat.S_IWUSR)
