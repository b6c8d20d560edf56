"""Search skills by their whole text."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Generic

from orkas_host.search.embedding import SearchOptions
from orkas_host.search.index import Index, Passage
from orkas_skills import manifest
from orkas_skills.errors import ManifestError
from orkas_skills.names import normalise
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Skill, T

WEIGHTS = "3, 2, 0.2"
"""These weigh name, description and body. A low one keeps a long body's passing mentions from winning."""


class SkillIndex(Generic[T]):
    """This indexes one audience's skills. One thread at a time may use it."""

    def __init__(self, folder: Path, audience: str) -> None:
        self._index = Index(folder, audience, WEIGHTS)
        self._listing: _IndexedSkills[T] | None = None

    def search(self, skills: SkillSet[T], query: str, limit: int, options: SearchOptions) -> list[Skill[T]]:
        """Return the listed skills that best match `query`. One whose name it is comes first."""
        if self._listing is None or self._listing.skills is not skills:
            self._listing = _IndexedSkills(skills)
        listing, name = self._listing, normalise(query)

        def search() -> list[Skill[T]]:
            self._index.sync(listing.versions, listing.passages_of, SearchOptions())
            hits = self._index.search(query, limit, options, listing.by_id.__contains__)
            return [listing.by_id[hit.source] for hit in hits]

        ranked = self._index.run_with_recovery(search)
        return [*listing.named.get(name, ()), *(skill for skill in ranked if skill.name != name)][:limit]

    def close(self) -> None:
        self._index.close()


class _IndexedSkills(Generic[T]):
    def __init__(self, skills: SkillSet[T]) -> None:
        self.skills = skills
        self.by_id = {skill.qualified_id: skill for skill in skills.listed}
        self.versions = {id: skill.manifest.digest.hex() for id, skill in self.by_id.items()}
        self.named: dict[str, list[Skill[T]]] = defaultdict(list)
        for skill in skills.listed:
            self.named[skill.name].append(skill)

    def passages_of(self, id: str) -> list[Passage]:
        skill, text = self.by_id[id], ""
        with suppress(ManifestError):  # If it has broken since it loaded, the next load reports that.
            text = manifest.read_text(skill.file)
        return [Passage(skill.name.replace("-", " "), skill.description, f"{id}\n{text}", skill.description)]
