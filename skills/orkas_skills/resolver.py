"""Resolve names to skills, so that what is listed, read and run under a name is the same skill."""

import copy
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import fields
from operator import attrgetter
from pathlib import Path
from typing import Generic, Literal

from orkas_skills import siblings
from orkas_skills.errors import SkillError
from orkas_skills.names import distinct_ids, narrows_to, normalise, parts_of
from orkas_skills.skill import (
    PRECEDENCE,
    PROJECT,
    FolderIdentity,
    HostedTier,
    Skill,
    SkillLocation,
    SkillProblem,
    SkillSource,
    State,
    T,
)
from orkas_skills.tiers import SkillScan, Watch, folder_name

Audience = Literal["user", "agents"]
Withdrawn = Set[tuple[str, str]]
"""These kinds and names belong to a project's parts that wait for the user, and pass to no namesake."""

_LOCATION_FIELDS = [field.name for field in fields(SkillLocation)]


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
        self.problems: list[SkillProblem] = []
        self.everything: list[Skill[T]] = []
        self.listed: list[Skill[T]] = []
        self.by_folder: dict[FolderIdentity, Skill[T]] = {}
        self._by_name: dict[str, list[Skill[T]]] = {}
        self._by_entry: dict[tuple[str, str], tuple[SkillLocation[T], ...]] = {}
        self._disabled = disabled
        self._has_aliases = scan.has_aliases
        self._unpicked: dict[tuple[str, Path], list[Skill[T]]] = {}
        self._replace((), scan)

    def updated(self, paths: Iterable[str], watch: Watch) -> "SkillSet[T] | None":
        """Return a copy that has these changed paths read again, or None if all must be."""
        entries = {*map(self._entry_at, paths)}
        if self._has_aliases or None in entries:
            return None
        new, scan, old = copy.copy(self), SkillScan[T](watch), list[SkillLocation[T]]()
        new._by_name, new._by_entry, new.by_folder = (
            self._by_name.copy(),
            self._by_entry.copy(),
            self.by_folder.copy(),
        )
        new.everything, new.listed = self.everything.copy(), self.listed.copy()
        for index, name in filter(None, entries):
            scan.add_entry(source := self.sources[index], name)
            old += new._by_entry.pop((source.label, name), ())
            new.problems = [each for each in new.problems if not each.path.is_relative_to(source.root / name)]
        if scan.has_links or scan.has_aliases:
            return None
        new._replace(old, scan)
        return new

    def _entry_at(self, path: str) -> tuple[int, str] | None:
        """Return the source that holds a path, and the entry at its top."""
        for index, source in enumerate(self.sources):
            if source.places is None and path.startswith(root := f"{source.root}/"):
                name = path.removeprefix(root).partition("/")[0]
                return (index, name) if name and not name.lower().startswith(("skill.", "skills.")) else None
        return None

    def _replace(self, old: Sequence[SkillLocation[T]], scan: SkillScan[T]) -> None:
        """Drop the `old` skills, add the scan's, and decide anew who gets each of their names."""
        self.problems = [*self.problems, *scan.problems]
        gone, added = {each.key for each in old}, defaultdict[str, list[SkillLocation[T]]](list)
        for location in old:
            self.by_folder.pop(location.identity, None)
        for location in scan.locations:
            added[location.name].append(location)
            if location.source.places is None:
                entry = location.source.label, location.place.partition("/")[0]
                self._by_entry[entry] = (*self._by_entry.get(entry, ()), location)
        for name in sorted({*added, *(each.name for each in old)}):
            kept = [each for each in self._by_name.pop(name, ()) if each.key not in gone]
            self._set_namesakes(name, [*kept, *added[name]])

    def _set_namesakes(self, name: str, namesakes: list[SkillLocation[T]]) -> None:
        skills = self._with_ids(name, namesakes, self._disabled)
        self._by_name |= {name: skills} if skills else {}
        self.by_folder.update((skill.identity, skill) for skill in skills)
        _splice(self.everything, name, skills)
        _splice(self.listed, name, [*filter(self._is_listed, skills)])

    def _with_ids(self, name: str, namesakes: list[SkillLocation[T]], disabled: Set[str]) -> list[Skill[T]]:
        if len(namesakes) > 1:
            namesakes.sort(key=self._precedence)
        return _assign_ids(namesakes, disabled, is_withdrawn=("skill", name) in self.withdrawn)

    def _is_listed(self, skill: Skill[T]) -> bool:
        return skill.state == "active" and self.may_use(skill)

    def _precedence(self, location: SkillLocation[T]) -> tuple[object, ...]:
        """A skill keeps its name, whichever tier has a slash command or a subagent of that name."""
        index = next(index for index, source in enumerate(self.sources) if source is location.source)
        return location.kind != "skill", PRECEDENCE.index(location.tier), index, location.place.split("/")

    def meant_by(self, name: str, disabled: Set[str]) -> Skill[T] | None:
        """Return the usable skill that gets a name once those with these keys are the disabled ones."""
        skills = self._with_ids(name, [*self._by_name.get(name, ())], disabled)
        return next((each for each in skills if each.id == name and self._is_listed(each)), None)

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
        skill = choose(enabled or matches, reference)
        if ("skill", skill.name) in self.withdrawn and skill.tier != PROJECT and not parts_of(reference)[1:]:
            raise withdrawn_error("skill", skill.name, skill.qualified_id)
        return self.admitted(skill)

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
        return matches

    def with_same_name(self, skill: Skill[T]) -> list[Skill[T]]:
        """Return every skill with this one's name, itself included, best first."""
        return self._by_name[skill.name]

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


def _splice(skills: list[Skill[T]], name: str, namesakes: list[Skill[T]]) -> None:
    """Put the `namesakes` in their place in a list that is sorted by name."""
    is_last = not skills or skills[-1].name < name
    start = len(skills) if is_last else bisect_left(skills, name, key=attrgetter("name"))
    skills[start : bisect_right(skills, name, start, key=attrgetter("name"))] = namesakes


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
            **{name: getattr(location, name) for name in _LOCATION_FIELDS},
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
