"""Resolve names to skills, so that what is listed, read and run under a name is the same skill."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from functools import cached_property
from pathlib import Path
from typing import Generic, Literal

from orkas_skills import siblings
from orkas_skills.errors import SkillError
from orkas_skills.names import distinct_ids, narrows_to, normalise, parts_of
from orkas_skills.skill import (
    PROJECT,
    FolderIdentity,
    HostedTier,
    Skill,
    SkillLocation,
    SkillSource,
    State,
    T,
)
from orkas_skills.tiers import SkillScan, folder_name

Audience = Literal["user", "agents"]
Withdrawn = Set[tuple[str, str]]
"""These kinds and names belong to a project's parts that wait for the user, and pass to no namesake."""


class SkillSet(Generic[T]):
    def __init__(
        self, scan: SkillScan[T], disabled: Set[str], audience: Audience, withdrawn: Withdrawn = frozenset()
    ) -> None:
        self.audience = audience
        self.withdrawn = withdrawn
        self.admits: Callable[[Skill[T]], bool] = lambda _skill: True
        self.invoked: Set[str] = frozenset()
        """These are the keys of the skills that the user has asked an agent to use."""
        self.sources = scan.sources
        self.problems = scan.problems
        self._unpicked: dict[tuple[str, Path], list[Skill[T]]] = {}
        namesakes: dict[str, list[SkillLocation[T]]] = defaultdict(list)
        # A skill keeps its name, whichever tier has a slash command or a subagent that is called the same.
        for location in sorted(scan.locations, key=lambda location: location.kind != "skill"):
            namesakes[location.name].append(location)
        self._by_name = {
            name: _assign_ids(namesakes[name], disabled, is_withdrawn=("skill", name) in withdrawn)
            for name in sorted(namesakes)
        }
        self.everything = [skill for skills in self._by_name.values() for skill in skills]
        self.listed = [skill for skill in self.everything if skill.state == "active" and self.may_use(skill)]

    def may_use(self, skill: Skill[T]) -> bool:
        if self.audience == "agents" and skill.manifest.user_only and skill.key not in self.invoked:
            return False
        return skill.state != "disabled" and self.admits(skill)

    def narrowed(self, admits: Callable[[Skill[T]], bool], sources: list[SkillSource[T]]) -> "SkillSet[T]":
        """Return one agent's view. A name means the same skill to all, so one left out frees no name."""
        narrow = copy.copy(self)
        narrow.admits, narrow.sources, narrow.listed = admits, sources, list(filter(admits, self.listed))
        return narrow

    def with_invoked(self, keys: Set[str]) -> "SkillSet[T]":
        widened = copy.copy(self)
        widened.invoked = keys
        return widened

    def get(self, reference: str) -> Skill[T]:
        """Return the skill that is read and run under `reference`."""
        try:
            skill = self.find(reference)
        except SkillError as error:
            if error.code != "unknown_skill" or not (sibling := self._sibling(reference)):
                raise
            skill = self.admitted(sibling)
        if not skill.source.enabled:
            advice = f"Enable it: orkas pkg enable {skill.source.label}"
            raise SkillError("disabled", f"Skill {skill.id} is in a disabled package. {advice}")
        if skill.state == "disabled":
            advice = f"Enable it: orkas skill enable {skill.id}"
            raise SkillError("disabled", f"Skill {skill.id} is disabled. {advice}")
        if not self.may_use(skill):
            advice = f"only the user can use it: orkas skill show {skill.id}"
            raise SkillError("user_only", f"Skill {skill.id} sets disable-model-invocation, so {advice}")
        return skill

    def find(self, reference: str) -> Skill[T]:
        """Do as `get` does, but return a skill that is disabled or the user's alone rather than refuse it."""
        matches = self.matching(reference)
        enabled = [match for match in matches if match.state != "disabled"]
        return self.admitted(choose(enabled or matches, reference))

    def admitted(self, skill: Skill[T]) -> Skill[T]:
        if not self.admits(skill):
            message = f"Skill {skill.id} is not on this agent's allow-list, which only the user can change."
            raise SkillError("not_allowed", message)
        return skill

    def matching(self, reference: str) -> list[Skill[T]]:
        """Return every skill that `reference` could mean, in any state, best first, or raise."""
        *qualifiers, name = parts_of(reference) or [""]
        named = self._by_name.get(name, [])
        matches = (
            [skill for skill in named if skill.qualified_id in (reference, f"{PROJECT}:{reference}")]
            or [skill for skill in named if _qualifies(qualifiers, skill)]
            or self._by_name.get(normalise(reference))
            or list(self._by_folder_name(qualifiers, name))
        )
        if not matches:
            raise SkillError("unknown_skill", f"There is no skill {reference!r}. {self._suggest(name)}")
        if not qualifiers and matches[0].tier != PROJECT and ("skill", matches[0].name) in self.withdrawn:
            raise withdrawn_error("skill", name, matches[0].qualified_id)
        return matches

    def with_same_name(self, skill: Skill[T]) -> list[Skill[T]]:
        """Return every skill with this one's name, itself included, best first."""
        return self._by_name[skill.name]

    @cached_property
    def by_folder(self) -> dict[FolderIdentity, Skill[T]]:
        return {skill.identity: skill for skill in self.everything}

    def unpicked_in(self, source: SkillSource[T]) -> list[Skill[T]]:
        if (key := (source.label, source.root)) not in self._unpicked:
            self._unpicked[key] = list(siblings.unpicked_in(source))
        return self._unpicked[key]

    def _sibling(self, reference: str) -> Skill[T] | None:
        """Return the skill of that name that was not picked, provided that a usable one calls on it.

        A qualifier only sets the order, since authors write their plugin's name and not the package's.
        """
        *qualifiers, name = parts_of(reference) or [""]
        usable = [skill for skill in self.everything if skill.source.places and self.may_use(skill)]
        sources = {(skill.source.label, skill.source.root): skill.source for skill in usable}.values()
        holders = [
            source
            for source in sorted(sources, key=lambda source: normalise(source.name) not in qualifiers)
            if any(name in siblings.names_of(each) for each in self.unpicked_in(source))
        ]
        for source in holders:
            callers = (skill for skill in usable if skill.source is source)
            for sibling in siblings.referenced_by(callers, self.unpicked_in(source)):
                if name in siblings.names_of(sibling):
                    return sibling
        if holders:
            raise not_picked_error(name, holders[0])
        return None

    def _by_folder_name(self, qualifiers: Sequence[str], name: str) -> Iterator[Skill[T]]:
        """Yield the skills in folders called `name`, or whatever shadows them."""
        hits = [skill for skill in self.everything if _folder_name(skill) == name]
        if qualifiers:
            yield from (skill for skill in hits if _qualifies(qualifiers, skill))
            return
        for skill_name in dict.fromkeys(skill.name for skill in hits):
            namesakes = self._by_name[skill_name]
            active = [skill for skill in hits if skill.name == skill_name and skill.state == "active"]
            yield from active or namesakes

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
"""An agent's skills cannot include a global one, since the user never installed those here."""


def choose(matches: Sequence[Skill[T]], reference: str) -> Skill[T]:
    """Return the best of `matches`. Only precedence between sources decides, never a guess within one."""
    best = matches[0]
    ties = [skill for skill in matches if _ties_with(skill, best) or skill.name != best.name]
    if len(ties) > 1 and best.id != normalise(reference):
        ids = ", ".join(skill.qualified_id for skill in ties[:10])
        raise SkillError("ambiguous_skill", f"{reference!r} names several skills. Use one of: {ids}")
    return best


def not_picked_error(name: str, source: SkillSource[T]) -> SkillError:
    command = "project add" if source.project else "pkg install"
    advice = f"To add it, the user repeats that package's `orkas {command}` with `--skill {name}`."
    return SkillError("unknown_skill", f"Skill {name} is in {source.label}, but was not picked. {advice}")


def withdrawn_error(kind: str, name: str, namesake: str) -> SkillError:
    message = f"This project's {kind} {name} waits for the user to run `orkas project install`."
    return SkillError("withdrawn", f"{message} The user's own {kind} of that name is {namesake}.")


def skills_in(sources: Iterable[SkillSource[HostedTier]]) -> AgentSkills:
    """Load the skills of these sources alone."""
    return SkillSet(SkillScan[HostedTier]().add_sources(sources), frozenset(), "user")


def _assign_ids(
    namesakes: list[SkillLocation[T]], disabled: Set[str], *, is_withdrawn: bool
) -> list[Skill[T]]:
    """Give ids and states to the skills that share one name."""
    enabled = [location for location in namesakes if location.source.enabled and location.key not in disabled]
    owner = _name_owner([each for each in enabled if each.tier == PROJECT] if is_withdrawn else enabled)
    states = dict(_states(enabled))
    ids = dict(_qualified_ids(namesakes))
    skills = [
        Skill(
            **vars(location),
            id=location.name if location is owner else ids[location.key],
            qualified_id=ids[location.key],
            state=states.get(location.key, "disabled"),
        )
        for location in namesakes
    ]
    if owner is not None and owner is not enabled[0]:
        skills.sort(key=lambda skill: skill.id != skill.name)
    return skills


def _name_owner(enabled: list[SkillLocation[T]]) -> SkillLocation[T] | None:
    """Return who gets the bare name: the first source's skill or, of several, the one in such a folder."""
    ties = [location for location in enabled if _ties_with(location, enabled[0])]
    if len(ties) > 1:
        ties = [location for location in ties if _folder_name(location) == location.name]
    return ties[0] if len(ties) == 1 else None


def _ties_with(one: SkillLocation[T], other: SkillLocation[T]) -> bool:
    return one.source is other.source and one.kind == other.kind


def _states(enabled: list[SkillLocation[T]]) -> Iterator[tuple[str, State]]:
    """Yield each key's state. A higher tier shadows a lower one, and an installer's copies each other."""
    digests = set()
    for location in enabled:
        is_copy = location.tier in (PROJECT, "global") and location.manifest.digest in digests
        digests.add(location.manifest.digest)
        is_outranked = location.kind == "skill" and _rank(location) != _rank(enabled[0])
        yield location.key, "shadowed" if is_copy or is_outranked else "active"


def _rank(location: SkillLocation[T]) -> tuple[str, bool]:
    """A project's own skill is often a copy from one of its packages, and takes that one's place."""
    return location.tier, location.tier == PROJECT and not location.source.origin


def _qualified_ids(namesakes: list[SkillLocation[T]]) -> Iterator[tuple[str, str]]:
    groups: dict[tuple[str, str], list[SkillLocation[T]]] = defaultdict(list)
    for location in namesakes:
        groups[location.source.label, location.kind].append(location)
    labels: set[str] = set()
    for (label, kind), group in groups.items():
        prefix = f"{label}:{kind}" if label in labels else label
        labels.add(label)
        ids = distinct_ids(group[0].name, [skill.place for skill in group])
        yield from ((skill.key, f"{prefix}:{id}") for skill, id in zip(group, ids, strict=True))


def _qualifies(qualifiers: Sequence[str], skill: Skill[T]) -> bool:
    return not qualifiers or narrows_to(
        qualifiers, parts_of(f"{skill.tier}/{skill.source.label}/{skill.place}")
    )


def _folder_name(location: SkillLocation[T]) -> str:
    return normalise(folder_name(location.source.name, location.place))
