"""List a skill's files, resolve the paths that it gives, and refuse those that are out of its reach."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from orkas_skills.errors import SkillError
from orkas_skills.placeholders import Placeholders
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Skill, T
from orkas_skills.tiers import PRIVATE_NAME, identity_of

_NOT_LISTED = frozenset({".git", ".venv", "__pycache__", "node_modules", ".DS_Store"})


def locate(skills: SkillSet[T], skill: Skill[T], path: str, *within: str) -> Path | None:
    """Return the real file or folder that `path` means to `skill`: in its own folder or else its plugin's.

    Each of the subfolders `within` is tried too. One that the skill may not use is an error.
    """
    placeholders = Placeholders(skill)
    roots = (placeholders.folder, placeholders.plugin_root)
    bases = [root / subfolder for root in roots for subfolder in ("", *within)]
    # Skills cite files as Markdown links and mentions do, and in whatever case macOS lets pass.
    spellings = map(placeholders.in_path, (path, path.partition("#")[0].removeprefix("@") or path))
    candidates = [Path(os.path.normpath(base / spelling)) for spelling in spellings for base in bases]
    candidates.sort(key=lambda each: not os.path.exists(each))
    found = next(filter(None, (_in_any_case(each, placeholders.folder) for each in candidates)), None)
    if found is None:
        return None
    real = Path(os.path.realpath(found))
    if reason := why_out_of_reach(skills, skill, real):
        message = f"{path} is not among the files that {skill.id} may use: {reason}."
        raise SkillError("out_of_reach", message)
    return real


def why_out_of_reach(skills: SkillSet[T], skill: Skill[T], real: Path) -> str | None:
    """Return None for a skill's own files, those of usable skills in its source, and what they share."""
    root, scope = identity_of(skill.source.root), skill.source.project
    waiting = {os.path.realpath(skill.source.root / place) for place in (scope.waiting if scope else ())}
    for folder in (real, *real.parents):
        if str(folder) in waiting:
            return "it belongs to a skill that waits for the user to run `orkas project install`"
        identity = identity_of(folder)
        owner = skills.by_folder.get(identity)
        if owner and owner.source is skill.source:
            usable = owner is skill or skills.may_use(owner)
            return None if usable else f"it belongs to {owner.id}, which is disabled or for the user alone"
        if identity == root:
            return None
        if PRIVATE_NAME.fullmatch(folder.name):
            return f"{folder.name} may hold secrets"
    return "it lies outside the skill and its neighbours"


def owning_skill(skills: SkillSet[T], skill: Skill[T], real: Path) -> Skill[T]:
    """Return the skill whose folder holds `real`. For a shared file, that is `skill` itself."""
    identities = [identity_of(folder) for folder in (real, *real.parents)]
    for identity in identities:
        holder = skill if identity == skill.identity else skills.by_folder.get(identity)
        if holder and holder.source is skill.source:
            return holder
    return next((each for each in skills.unpicked_in(skill.source) if each.identity in identities), skill)


def private_files_in(folder: Path) -> list[str]:
    with suppress(OSError):
        return [f"{folder}/{name}" for name in filter(PRIVATE_NAME.fullmatch, os.listdir(folder))]
    return []


def walk(skills: SkillSet[T], skill: Skill[T], folder: Path) -> Iterator[tuple[str, Path]]:
    """Yield (relative name, path) for the files beneath `folder`, nearest first, but not nested skills'."""
    queue = [("", folder)]
    entered = {identity_of(folder)}
    for prefix, current in queue:
        for entry in _entries(current):
            path = Path(entry.path)
            is_link = entry.is_symlink()
            if is_link and (not os.path.exists(path) or why_out_of_reach(skills, skill, path.resolve())):
                continue
            if entry.is_file():
                yield prefix + entry.name, path
            elif entry.is_dir() and (identity := identity_of(path)) not in entered:
                entered.add(identity)
                if identity not in skills.by_folder:
                    queue.append((f"{prefix}{entry.name}/", path))


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    """List a folder. Links come last, so that a subfolder is listed under its own name."""
    with suppress(PermissionError):
        shown = (
            e for e in os.scandir(folder) if not (e.name in _NOT_LISTED or PRIVATE_NAME.fullmatch(e.name))
        )
        return sorted(shown, key=lambda entry: (entry.is_symlink(), entry.name))
    return []


def _in_any_case(path: Path, folder: Path) -> Path | None:
    """Return the path as the disk spells it, which is how rules and listings name it."""
    found = Path(os.path.commonpath([path, folder]))
    for name in path.parts[len(found.parts) :]:
        try:
            matches = [each for each in os.listdir(found) if each.casefold() == name.casefold()]
        except (OSError, ValueError):
            return None
        found /= matches[0] if len(matches) == 1 else name
    return found if os.path.exists(found) else None
