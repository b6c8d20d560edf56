"""Narrowing skills and commands to those that an allow-list admits."""

from dataclasses import replace

from orkas_host.safety.permissions.allow_lists import Patterns, admits
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Skill, SkillSource, T


def narrowed(skills: SkillSet[T], patterns: Patterns) -> SkillSet[T]:
    if patterns is None:
        return skills

    def is_admitted(skill: Skill[T]) -> bool:
        return skill.tier == "private" or admits(patterns, names_of(skill))

    shelves = [_with_allowed_commands(shelf, patterns) for shelf in skills.shelves]
    return skills.narrowed(lambda skill: skills.admits(skill) and is_admitted(skill), shelves)


def names_of(skill: Skill[T]) -> tuple[str, ...]:
    return skill.id, skill.qualified_id, skill.shelf.label


def command_names(shelf: SkillSource[T]) -> dict[str, tuple[str, ...]]:
    commands = shelf.runtime.commands if shelf.runtime else {}
    return {name: (shim or "", f"{shelf.label}:{name}", shelf.label) for name, shim in commands.items()}


def _with_allowed_commands(shelf: SkillSource[T], patterns: Patterns) -> SkillSource[T]:
    if shelf.runtime is None:
        return shelf
    names = command_names(shelf)
    commands = {name: shim for name, shim in shelf.runtime.commands.items() if admits(patterns, names[name])}
    return replace(shelf, runtime=replace(shelf.runtime, commands=commands))
