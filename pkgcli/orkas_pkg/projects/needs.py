"""Work out which dependencies a project's parts have, to show them and to tell whether the lock has them."""

from collections.abc import Iterable, Mapping

from orkas_host.dependencies.dependency import Dependency, parse
from orkas_host.dependencies.locked import GIT_REQUIREMENT, LockedDependencies
from orkas_host.projects.project import Project
from orkas_pkg.dependencies import typed_requirements
from orkas_pkg.projects.fetching import FetchedPackage
from orkas_skills.resolver import skills_in
from orkas_skills.runtime import Runtime
from orkas_skills.skill import PROJECT, HostedTier, Skill, SkillSource

Needs = dict[str, list[Dependency]]
"""This maps a skill's place to the packages that it gets at its first use."""


def declared_requirements(fetched: FetchedPackage) -> tuple[str, ...]:
    lines = typed_requirements(fetched.declarations)
    return tuple(sorted({line for line in lines if parse(line) or GIT_REQUIREMENT.fullmatch(line)}))


def needs_of_package(name: str, fetched: FetchedPackage) -> Needs:
    """The lock file spares the inference. If it has left something out, the first use asks about that."""
    if fetched.is_pinned:
        locked = fetched.pin.skill_dependencies
        return {place: [*filter(None, map(parse, each.requires))] for place, each in locked.items()}
    record, tree = fetched.record, fetched.tree
    declared = [(each.scope, line) for each in record.declarations for line in each.as_typed()]
    places = tuple(skill.place for skill in record.release.contents.skills)
    runtime = Runtime(tree, tree, {}, False, declared=declared)
    source = SkillSource[HostedTier](PROJECT, name, tree, places, origin=fetched.pin.source, runtime=runtime)
    needs = {skill.place: _packages_for(skill) for skill in skills_in([source]).everything}
    names = (line.partition(" @ ")[0] for line in declared_requirements(fetched))
    met = {each.key for each in filter(None, map(parse, names))}
    return {place: each for place, each in needs.items() if not {package.key for package in each} <= met}


def own_skills_at(project: Project, paths: set[str]) -> dict[str, Skill[HostedTier]]:
    """Load the project's own skills at `paths`, whether or not the user has agreed to them."""
    skills = skills_in(project.own_sources(paths)).everything
    return {str(skill.path.relative_to(project.root)): skill for skill in skills}


def needs_of_skills(skills: Mapping[str, Skill[HostedTier]]) -> Needs:
    return {path: packages for path, skill in skills.items() if (packages := _packages_for(skill))}


def requirements_of(packages: Iterable[Dependency]) -> tuple[str, ...]:
    return tuple(sorted({package.requirement for package in packages}))


def are_locked(needs: Needs, locked: Mapping[str, LockedDependencies]) -> bool:
    return all(
        place in locked and locked[place].requires == requirements_of(each) for place, each in needs.items()
    )


def _packages_for(skill: Skill[HostedTier]) -> list[Dependency]:
    from orkas_host.dependencies.inference import DependencyInference  # Slow to import.

    return [each for each in DependencyInference(skill).all() if each.is_package]
