"""Find the skills in a project's own folders, such as `.claude/skills`, with a digest of each."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.project_root import SKILL_FOLDERS, is_home
from orkas_host.projects.files import OUTSIDE, digest_of, file_digests
from orkas_skills.manifest import pick_file
from orkas_skills.tiers import MAX_DEPTH, Watch


@dataclass(frozen=True)
class OwnSkill:
    folder: str
    """This is the folder of skills, from the project's top."""
    place: str
    content: str = ""
    problem: str = ""

    @property
    def path(self) -> str:
        return f"{self.folder}/{self.place}".rstrip("/")


def own_skills(root: Path, nested: Sequence[str], watch: Watch, *, reads: bool) -> Iterator[OwnSkill]:
    """Yield each skill once, though repos link or copy it into each agent's folder. `nested` ones win."""
    seen: set[object] = set()
    places = [*nested, *(() if is_home(str(root)) else [""])]
    for folder in (os.path.join(place, name) for place in places for name in SKILL_FOLDERS):
        watch(os.path.dirname(root / folder))
        try:
            found = [*_skills_in(folder, file_digests(root, folder, watch, reads=reads))]
        except (OrkasError, OSError) as error:
            found = [OwnSkill(folder, "", problem=describe_error(error))]
        for skill in found:
            marks = {os.path.realpath(root / skill.path), (skill.place, skill.content)}
            yield from [skill] if seen.isdisjoint(marks) else ()
            seen |= marks


def _skills_in(folder: str, files: Mapping[str, str]) -> Iterator[OwnSkill]:
    """A file that lies in no skill is a part of each, since each may use it."""
    holders = {place for place, _, name in (key.rpartition("/") for key in files) if pick_file([name])}
    by_place: dict[str, dict[str, str]] = {}
    for key, digest in sorted(files.items()):
        parts = key.split("/")
        above = ("/".join(parts[:depth]) for depth in range(2, min(len(parts), MAX_DEPTH + 2)))
        by_place.setdefault(next(filter(holders.__contains__, above), ""), {})[key] = digest
    others = by_place.pop("", {})
    shared = {key: digest for key, digest in others.items() if digest != OUTSIDE}
    yield from (OwnSkill(folder, key[1:], problem=f"It is {OUTSIDE}.") for key in others if key not in shared)
    for place, own in by_place.items():
        is_outside = any(pick_file([key.removeprefix(f"{place}/")]) for key in own if own[key] == OUTSIDE)
        problem = f"Its SKILL.md is {OUTSIDE}." if is_outside else ""
        yield OwnSkill(folder, place[1:], digest_of(own, shared), problem)
