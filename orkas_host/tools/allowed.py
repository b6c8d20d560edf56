"""The skills and commands that one agent may use."""

from collections.abc import Callable, Sequence, Set
from dataclasses import replace
from functools import reduce
from typing import Generic

from orkas_host.base.folders import Folders
from orkas_host.safety.allow_lists import AllowLists, Patterns, admits
from orkas_skills.live import LiveSkills
from orkas_skills.resolver import SkillSet
from orkas_skills.retrieval.embedding import Means
from orkas_skills.skill import Shelf, Skill, T


class AllowedSkills(Generic[T]):
    """What the lists of all of `agents` admit. They are read for every call, so a change shows at once."""

    def __init__(
        self,
        everyones: LiveSkills[T],
        folders: Folders,
        agents: Sequence[str],
        invoked: Callable[[], Set[str]] = frozenset,
    ) -> None:
        self._everyones = everyones
        self._lists = AllowLists(folders)
        self._agents = agents
        self._invoked = invoked
        self._last: tuple[object, SkillSet[T]] | None = None

    def current(self) -> SkillSet[T]:
        skills, invoked = self._everyones.current(), self._invoked()
        lists = [self._lists.of(agent).skills for agent in self._agents]
        if (last := self._last) is None or last[0] != (skills, lists, invoked):
            own = reduce(narrowed, lists, skills.with_invoked(invoked) if invoked else skills)
            last = self._last = ((skills, lists, invoked), own)
        return last[1]

    def has_package(self, label: str) -> bool:
        return any(each.label == label and each.enabled for each in self.current().shelves)

    def search(self, query: str, limit: int, means: Means) -> list[Skill[T]]:
        own = self.current()
        others = len(self._everyones.current().listed) - len(own.listed)
        found = self._everyones.search(query, limit + others, means)
        return [skill for skill in found if own.may_use(skill)][:limit]


def narrowed(skills: SkillSet[T], patterns: Patterns) -> SkillSet[T]:
    if patterns is None:
        return skills

    def is_admitted(skill: Skill[T]) -> bool:
        return skill.tier == "private" or admits(patterns, names_of(skill))

    shelves = [_with_allowed_commands(shelf, patterns) for shelf in skills.shelves]
    return skills.narrowed(lambda skill: skills.admits(skill) and is_admitted(skill), shelves)


def names_of(skill: Skill[T]) -> tuple[str, ...]:
    return skill.id, skill.qualified_id, skill.shelf.label


def command_names(shelf: Shelf[T]) -> dict[str, tuple[str, ...]]:
    commands = shelf.runtime.commands if shelf.runtime else {}
    return {name: (shim or "", f"{shelf.label}:{name}", shelf.label) for name, shim in commands.items()}


def _with_allowed_commands(shelf: Shelf[T], patterns: Patterns) -> Shelf[T]:
    if shelf.runtime is None:
        return shelf
    names = command_names(shelf)
    commands = {name: shim for name, shim in shelf.runtime.commands.items() if admits(patterns, names[name])}
    return replace(shelf, runtime=replace(shelf.runtime, commands=commands))
