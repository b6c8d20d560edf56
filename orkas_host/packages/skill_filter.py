"""Narrow skills and commands to those that an allow-list admits."""

from dataclasses import replace

from orkas_host.safety.permissions.allow_lists import Patterns, list_allows
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Skill, SkillSource, T


def filter_skills(skills: SkillSet[T], patterns: Patterns) -> SkillSet[T]:
    if patterns is None:
        return skills

    def is_admitted(skill: Skill[T]) -> bool:
        return skill.tier == "private" or list_allows(patterns, names_of(skill))

    sources = [_with_allowed_commands(source, patterns) for source in skills.sources]
    return skills.narrowed(lambda skill: skills.admits(skill) and is_admitted(skill), sources)


def names_of(skill: Skill[T]) -> tuple[str, ...]:
    """A list that names a package admits a project's copy too, which takes its place there."""
    source = skill.source
    return (
        skill.id,
        skill.qualified_id,
        skill.qualified_id.replace(source.label, source.name, 1),
        *_labels(source),
    )


def command_names(source: SkillSource[T]) -> dict[str, tuple[str, ...]]:
    commands = source.runtime.commands if source.runtime else {}
    labels = _labels(source)
    return {
        name: (shim or "", *(f"{each}:{name}" for each in labels), *labels) for name, shim in commands.items()
    }


def _labels(source: SkillSource[T]) -> tuple[str, str]:
    return source.label, source.name


def _with_allowed_commands(source: SkillSource[T], patterns: Patterns) -> SkillSource[T]:
    if source.runtime is None:
        return source
    names = command_names(source)
    commands = {
        name: shim for name, shim in source.runtime.commands.items() if list_allows(patterns, names[name])
    }
    return replace(source, runtime=replace(source.runtime, commands=commands))
