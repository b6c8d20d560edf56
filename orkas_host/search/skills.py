"""Search skills by their whole text."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile
from operator import attrgetter, is_
from pathlib import Path
from typing import Generic

from orkas_host.search.embedding import SearchOptions
from orkas_host.search.index import Index, Passage
from orkas_host.search.ranking import Weights
from orkas_skills import manifest
from orkas_skills.errors import ManifestError
from orkas_skills.names import normalise
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Skill, T

WEIGHTS = Weights(name=2, about=1, body=0.1, meaning=0.4)
"""The body's low weight keeps its passing mentions from winning over a description."""


class SkillIndex(Generic[T]):
    """This indexes one audience's skills. One thread at a time may use it."""

    def __init__(self, folder: Path, audience: str, *, with_unlisted: bool = False) -> None:
        """`with_unlisted` adds the skills that are disabled or shadowed."""
        self._with_unlisted = with_unlisted
        self._index = Index(folder, audience, WEIGHTS)
        self._listed: list[Skill[T]] = []
        self._by_id: dict[str, Skill[T]] = {}
        self._versions: dict[str, str] = {}

    def search(self, skills: SkillSet[T], query: str, limit: int, options: SearchOptions) -> list[Skill[T]]:
        """Return the listed skills that best match `query`. One whose name it is comes first."""
        if (listed := skills.everything if self._with_unlisted else skills.listed) is not self._listed:
            self._update(listed)

        def search() -> list[Skill[T]]:
            self._index.sync(self._versions, self._passages_of, SearchOptions())
            hits = self._index.search(query, limit, options, self._by_id.__contains__)
            return [self._by_id[hit.source] for hit in hits]

        ranked, name = self._index.run_with_recovery(search), normalise(query)
        return [*self._named(name), *(skill for skill in ranked if skill.name != name)][:limit]

    def close(self) -> None:
        self._index.close()

    def _named(self, name: str) -> list[Skill[T]]:
        listed, key = self._listed, attrgetter("name")  # A skill set is sorted by name.
        return listed[bisect_left(listed, name, key=key) : bisect_right(listed, name, key=key)]

    def _update(self, listed: list[Skill[T]]) -> None:
        """Take in a new listing. Only the skills from its first difference to its last are looked at."""
        start = _shared_length(self._listed, listed)
        old, new = self._listed[start:], listed[start:]
        end = _shared_length(reversed(old), reversed(new))
        versions = self._versions.copy()  # The index takes the same object to hold the same versions.
        for skill in old[: len(old) - end]:
            del self._by_id[skill.qualified_id], versions[skill.qualified_id]
        for skill in new[: len(new) - end]:
            self._by_id[skill.qualified_id], versions[skill.qualified_id] = skill, skill.manifest.digest.hex()
        self._listed, self._versions = listed, versions

    def _passages_of(self, id: str) -> list[Passage]:
        skill, text = self._by_id[id], ""
        with suppress(ManifestError):  # If it has broken since it loaded, the next load reports that.
            text = manifest.read_text(skill.file)
        return [Passage(skill.name.replace("-", " "), skill.description, f"{id}\n{text}", skill.description)]


def _shared_length(one: Iterable[object], other: Iterable[object]) -> int:
    """Count the very same objects with which both start."""
    return sum(takewhile(bool, map(is_, one, other)))
