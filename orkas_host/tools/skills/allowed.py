"""The skills and commands that one agent may use."""

from collections.abc import Callable, Sequence, Set
from functools import reduce
from typing import Generic

from orkas_host.base.folders import Folders
from orkas_host.packages.skill_filter import filter_skills
from orkas_host.safety.permissions.allow_lists import AllowLists
from orkas_host.search.embedding import SearchOptions
from orkas_host.tools.skills.cache import SkillCache
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Skill, T


class AllowedSkills(Generic[T]):
    """The skills that the allow-lists of all `agents` admit. The lists are read anew for every call."""

    def __init__(
        self,
        all_skills: Callable[[], SkillCache[T]],
        folders: Folders,
        agents: Sequence[str],
        invoked: Callable[[], Set[str]] = frozenset,
    ) -> None:
        self._all_skills = all_skills
        self._lists = AllowLists(folders)
        self._agents = agents
        self._invoked = invoked
        self._last: tuple[object, SkillSet[T]] | None = None

    def current(self) -> SkillSet[T]:
        skills, invoked = self._all_skills().current(), self._invoked()
        lists = [self._lists.for_agent(agent).skills for agent in self._agents]
        if (last := self._last) is None or last[0] != (skills, lists, invoked):
            allowed = reduce(filter_skills, lists, skills.with_invoked(invoked) if invoked else skills)
            last = self._last = ((skills, lists, invoked), allowed)
        return last[1]

    def has_package(self, label: str) -> bool:
        return any(each.label == label and each.enabled for each in self.current().sources)

    def search(self, query: str, limit: int, options: SearchOptions) -> list[Skill[T]]:
        allowed = self.current()
        others = len(self._all_skills().current().listed) - len(allowed.listed)
        found = self._all_skills().search(query, limit + others, options)
        return [skill for skill in found if allowed.may_use(skill)][:limit]
