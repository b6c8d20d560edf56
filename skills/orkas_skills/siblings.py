"""The skills of a package that were not picked, on which its picked skills may still call."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from orkas_skills import frontmatter, manifest
from orkas_skills.errors import ManifestError
from orkas_skills.names import normalise
from orkas_skills.skill import Skill, SkillSource, T
from orkas_skills.tiers import folder_name, identity_of


def unpicked_on(shelf: SkillSource[T]) -> Iterator[Skill[T]]:
    """Siblings lie as deep in the package as a picked skill does, which leaves out most tests and copies."""
    picked = set(shelf.places or ()) if shelf.enabled else set()
    for depth in sorted({place.count("/") + 1 for place in picked if place}):
        for file in sorted(shelf.root.glob(f"{'*/' * depth}[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]")):
            place = file.parent.relative_to(shelf.root).as_posix()
            if place not in picked:
                with suppress(ManifestError, OSError):
                    loaded = manifest.load(file, file.parent.name)
                    id = f"{shelf.label}:{loaded.name}"
                    yield Skill(shelf, place, file.name, identity_of(file.parent), loaded, id, id, "shadowed")


def names_of(skill: Skill[T]) -> set[str]:
    return {skill.name, normalise(folder_name(skill.shelf.label, skill.place))}


def called_on(callers: Iterable[Skill[T]], unpicked: Sequence[Skill[T]]) -> Iterator[Skill[T]]:
    """Yield those of `unpicked` that the callers' instructions name, and then those that these name."""
    queue, left = list(callers), list(unpicked)
    for caller in queue:
        text = _instructions_of(caller)
        named = [each for each in left if any(_mentions(text, name) for name in names_of(each))]
        left = [each for each in left if each not in named]
        # Of several with one name, the caller means the nearest.
        named.sort(key=lambda each: -len(os.path.commonpath([each.place, caller.place])))
        queue += named
        yield from named


def _instructions_of(skill: Skill[T]) -> str:
    with suppress(ManifestError):
        return frontmatter.split(manifest.read_text(skill.file))[1].lower()
    return ""


def _mentions(text: str, name: str) -> bool:
    """A name of one word, such as `pdf`, counts only where it is marked up or called a skill."""
    if name not in text:
        return False
    word = rf"(?<![\w-]){re.escape(name)}(?![\w-])"
    pattern = word if "-" in name else rf"""(?:[:/`*$@"'\[]|skill ){word}|{word} skill"""
    return re.search(pattern, text) is not None
