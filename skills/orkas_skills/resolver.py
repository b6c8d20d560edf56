"""The one resolver: what is listed, read and run under a name is the same skill."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from functools import cached_property
from pathlib import Path
from typing import Generic, Literal

from orkas_skills import siblings
from orkas_skills.errors import SkillError
from orkas_skills.names import narrows_to, normalise, parts_of, tell_apart
from orkas_skills.skill import FolderIdentity, HostedTier, Skill, SkillLocation, SkillSource, State, T
from orkas_skills.tiers import SkillScan, folder_name

Audience = Literal["user", "agents"]


class SkillSet(Generic[T]):
    def __init__(self, stock: SkillScan[T], disabled: Set[str], audience: Audience) -> None:
        self.audience = audience
        self.admits: Callable[[Skill[T]], bool] = lambda _skill: True
        self.invoked: Set[str] = frozenset()
        """The keys of the skills that the user has asked an agent to use."""
        self.shelves = stock.shelves
        self.problems = stock.problems
        self._unpicked: dict[tuple[str, Path], list[Skill[T]]] = {}
        rivals: dict[str, list[SkillLocation[T]]] = defaultdict(list)
        for find in stock.finds:
            rivals[find.name].append(find)
        self._by_name = {name: _settle(rivals[name], disabled) for name in sorted(rivals)}
        self.everything = [skill for skills in self._by_name.values() for skill in skills]
        self.listed = [skill for skill in self.everything if skill.state == "active" and self.may_use(skill)]

    def may_use(self, skill: Skill[T]) -> bool:
        is_for_another = (
            self.audience == "agents" and skill.manifest.user_only and skill.key not in self.invoked
        )
        return skill.state != "disabled" and not is_for_another and self.admits(skill)

    def narrowed(self, admits: Callable[[Skill[T]], bool], shelves: list[SkillSource[T]]) -> "SkillSet[T]":
        """For one agent. A name means the same skill to all, so one that is left out frees no name."""
        narrow = copy.copy(self)
        narrow.admits, narrow.shelves, narrow.listed = admits, shelves, list(filter(admits, self.listed))
        return narrow

    def with_invoked(self, keys: Set[str]) -> "SkillSet[T]":
        widened = copy.copy(self)
        widened.invoked = keys
        return widened

    def get(self, reference: str) -> Skill[T]:
        """The skill that is read and run under `reference`."""
        try:
            skill = self.meant_by(reference)
        except SkillError as error:
            if error.code != "unknown_skill" or not (sibling := self._sibling(reference)):
                raise
            skill = self.admitted(sibling)
        if not skill.shelf.enabled:
            raise SkillError(
                "disabled",
                f"Skill {skill.id} is in a disabled package. Enable it: orkas pkg enable {skill.shelf.label}",
            )
        if skill.state == "disabled":
            raise SkillError(
                "disabled", f"Skill {skill.id} is disabled. Enable it: orkas skill enable {skill.id}"
            )
        if not self.may_use(skill):
            raise SkillError(
                "user_only",
                f"Skill {skill.id} sets disable-model-invocation, so only the user can use it: "
                f"orkas skill show {skill.id}",
            )
        return skill

    def meant_by(self, reference: str) -> Skill[T]:
        """As `get`, but a skill that is disabled or the user's alone is given rather than refused."""
        matches = self.matching(reference)
        return self.admitted(
            choose([match for match in matches if match.state != "disabled"] or matches, reference)
        )

    def admitted(self, skill: Skill[T]) -> Skill[T]:
        if not self.admits(skill):
            message = f"Skill {skill.id} is not on this agent's allow-list, which only the user can change."
            raise SkillError("not_allowed", message)
        return skill

    def matching(self, reference: str) -> list[Skill[T]]:
        """Every skill that `reference` could mean, in any state, best first. Never empty."""
        *qualifiers, name = parts_of(reference) or [""]
        named = self._by_name.get(name, [])
        matches = (
            [skill for skill in named if skill.qualified_id == reference]
            or [skill for skill in named if _qualifies(qualifiers, skill)]
            or self._by_name.get(normalise(reference))
            or list(self._by_folder_name(qualifiers, name))
        )
        if not matches:
            raise SkillError("unknown_skill", f"There is no skill {reference!r}. {self._suggest(name)}")
        return matches

    def rivals_of(self, skill: Skill[T]) -> list[Skill[T]]:
        """Every skill with this one's name, itself included, best first."""
        return self._by_name[skill.name]

    @cached_property
    def by_folder(self) -> dict[FolderIdentity, Skill[T]]:
        return {skill.identity: skill for skill in self.everything}

    def unpicked_on(self, shelf: SkillSource[T]) -> list[Skill[T]]:
        if (key := (shelf.label, shelf.root)) not in self._unpicked:
            self._unpicked[key] = list(siblings.unpicked_on(shelf))
        return self._unpicked[key]

    def _sibling(self, reference: str) -> Skill[T] | None:
        """Return the skill of that name that was not picked, provided that a usable one calls on it.

        A qualifier only sets the order, since authors write their plugin's name and not the package's.
        """
        *qualifiers, name = parts_of(reference) or [""]
        usable = [skill for skill in self.everything if skill.shelf.places and self.may_use(skill)]
        shelves = {(skill.shelf.label, skill.shelf.root): skill.shelf for skill in usable}.values()
        holders = [
            shelf
            for shelf in sorted(shelves, key=lambda shelf: normalise(shelf.label) not in qualifiers)
            if any(name in siblings.names_of(each) for each in self.unpicked_on(shelf))
        ]
        for shelf in holders:
            callers = (skill for skill in usable if skill.shelf is shelf)
            for sibling in siblings.called_on(callers, self.unpicked_on(shelf)):
                if name in siblings.names_of(sibling):
                    return sibling
        if holders:
            raise not_picked(name, holders[0])
        return None

    def _by_folder_name(self, qualifiers: Sequence[str], name: str) -> Iterator[Skill[T]]:
        """A folder's name is a second name for its skill, and so yields to whatever shadows that skill."""
        hits = [skill for skill in self.everything if _folder_name(skill) == name]
        if qualifiers:
            yield from (skill for skill in hits if _qualifies(qualifiers, skill))
            return
        for skill_name in dict.fromkeys(skill.name for skill in hits):
            rivals = self._by_name[skill_name]
            active = [skill for skill in hits if skill.name == skill_name and skill.state == "active"]
            yield from active or rivals

    def _suggest(self, name: str) -> str:
        import difflib

        for problem in self.problems if self.audience == "user" else ():
            if normalise(problem.path.parent.name) == name:
                return f"Cannot load {problem.path}: {problem.reason}."
        ids = {skill.name: skill.id for skill in reversed(self.listed)}
        if close := difflib.get_close_matches(name, ids):
            return f"Did you mean {' or '.join(ids[name] for name in close)}?"
        return f"Find one with {'search_skills' if self.audience == 'agents' else '`orkas skill search`'}."


AgentSkills = SkillSet[HostedTier]
"""What an agent sees. The type cannot hold a global skill: the user never installed those here."""


def choose(matches: Sequence[Skill[T]], reference: str) -> Skill[T]:
    """The best of `matches`. Only precedence between shelves decides; it never guesses within one."""
    best = matches[0]
    ties = [skill for skill in matches if skill.shelf is best.shelf or skill.name != best.name]
    if len(ties) > 1 and best.id != normalise(reference):
        ids = ", ".join(skill.qualified_id for skill in ties[:10])
        raise SkillError("ambiguous_skill", f"{reference!r} names several skills. Use one of: {ids}")
    return best


def not_picked(name: str, shelf: SkillSource[T]) -> SkillError:
    advice = f"To add it, the user repeats that package's `orkas pkg install` with `--skill {name}`."
    return SkillError("unknown_skill", f"Skill {name} is in {shelf.label}, but was not picked. {advice}")


def _settle(rivals: list[SkillLocation[T]], disabled: Set[str]) -> list[Skill[T]]:
    """Give ids and states to the skills that share one name."""
    enabled = [find for find in rivals if find.shelf.enabled and find.key not in disabled]
    owner = _owner(enabled)
    states = dict(_states(enabled))
    ids = dict(_qualified_ids(rivals))
    skills = [
        Skill(
            **vars(find),
            id=find.name if find is owner else ids[find.key],
            qualified_id=ids[find.key],
            state=states.get(find.key, "disabled"),
        )
        for find in rivals
    ]
    if owner is not None and owner is not enabled[0]:
        skills.sort(key=lambda skill: skill.id != skill.name)
    return skills


def _owner(enabled: list[SkillLocation[T]]) -> SkillLocation[T] | None:
    """Who gets the bare name: the first shelf's skill. Among several there, the one in a folder so named."""
    ties = [find for find in enabled if find.shelf is enabled[0].shelf]
    if len(ties) > 1:
        ties = [find for find in ties if _folder_name(find) == find.name]
    return ties[0] if len(ties) == 1 else None


def _states(enabled: list[SkillLocation[T]]) -> Iterator[tuple[str, State]]:
    """A higher tier overrides a lower one. Within a tier all stay listed, but for an installer's copies."""
    digests = set()
    for find in enabled:
        is_copy = find.tier == "global" and find.manifest.digest in digests
        digests.add(find.manifest.digest)
        yield find.key, "shadowed" if is_copy or find.tier != enabled[0].tier else "active"


def _qualified_ids(rivals: list[SkillLocation[T]]) -> Iterator[tuple[str, str]]:
    shelves: dict[str, list[SkillLocation[T]]] = defaultdict(list)
    for find in rivals:
        shelves[find.shelf.label].append(find)
    for label, twins in shelves.items():
        ids = tell_apart(twins[0].name, [twin.place for twin in twins])
        yield from ((twin.key, f"{label}:{id}") for twin, id in zip(twins, ids, strict=True))


def _qualifies(qualifiers: Sequence[str], skill: Skill[T]) -> bool:
    return not qualifiers or narrows_to(qualifiers, parts_of(f"{skill.tier}/{skill.key}"))


def _folder_name(find: SkillLocation[T]) -> str:
    return normalise(folder_name(find.shelf.label, find.place))
