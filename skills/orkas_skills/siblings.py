"""Find a package's skills that were not picked, to which its picked skills may still refer."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from orkas_skills import frontmatter, manifest
from orkas_skills.errors import ManifestError
from orkas_skills.names import normalise
from orkas_skills.skill import Skill, SkillSource, T
from orkas_skills.tiers import folder_name, identity_of


def unpicked_in(source: SkillSource[T]) -> Iterator[Skill[T]]:
    """Yield the unpicked skills that lie as deep as a picked one, which leaves out most tests and copies."""
    is_projects_own = source.project and not source.origin  # There the others wait for the user's consent.
    picked = set(source.places or ()) if source.enabled and not is_projects_own else set()
    for depth in sorted({place.count("/") + 1 for place in picked if place}):
        for file in sorted(source.root.glob(f"{'*/' * depth}[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]")):
            place = file.parent.relative_to(source.root).as_posix()
            if place not in picked:
                with suppress(ManifestError, OSError):
                    loaded = manifest.load(file, file.parent.name)
                    id = f"{source.label}:{loaded.name}"
                    identity = identity_of(file.parent)
                    yield Skill(source, place, file.name, identity, loaded, id, id, "shadowed")


def names_of(skill: Skill[T]) -> set[str]:
    return {skill.name, normalise(folder_name(skill.source.name, skill.place))}


def referenced_by(callers: Iterable[Skill[T]], unpicked: Sequence[Skill[T]]) -> Iterator[Skill[T]]:
    """Yield those of `unpicked` that the callers' instructions name, and then those that these name."""
    queue, remaining = list(callers), list(unpicked)
    for caller in queue:
        text = _instructions_of(caller)
        named = [skill for skill in remaining if any(_mentions(text, name) for name in names_of(skill))]
        remaining = [skill for skill in remaining if skill not in named]
        # Of several with one name, the caller means the nearest.
        named.sort(key=lambda skill: -len(os.path.commonpath([skill.place, caller.place])))
        queue += named
        yield from named


def _instructions_of(skill: Skill[T]) -> str:
    with suppress(ManifestError):
        return frontmatter.split(manifest.read_text(skill.file))[1].lower()
    return ""


def _mentions(text: str, name: str) -> bool:
    """Return whether `text` names a skill. One word, such as `pdf`, must be marked up or called a skill."""
    if name not in text:
        return False
    word = rf"(?<![\w-]){re.escape(name)}(?![\w-])"
    pattern = word if "-" in name else rf"""(?:[:/`*$@"'\[]|skill ){word}|{word} skill"""
    return re.search(pattern, text) is not None
