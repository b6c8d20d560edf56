"""Describe a skill's dependencies to the user and the agent."""

import shlex
from collections.abc import Iterable, Iterator, Sequence

from orkas_host.dependencies.dependency import INTERPRETER, Dependency
from orkas_host.dependencies.programs import how_to_install
from orkas_skills.skill import Skill, Tier

BROWSER_STEP = "playwright install chromium"


def describe_packages(packages: Iterable[Dependency]) -> Iterator[str]:
    packages = list(packages)
    for kind, title in (("python", "Python"), ("node", "npm")):
        certain = [each.name + each.suffix for each in packages if each.kind == kind and not each.is_guess]
        if certain:
            yield f"  {title}: {', '.join(certain)}"
    for each in (package for package in packages if package.is_guess):
        source = f", from the import of {each.module}" if each.module else ""
        warning = "" if each.name == INTERPRETER else " (check the name)"
        yield f"  A guess{source}: {each.requirement}{warning}"
    if any(package.name == "playwright" for package in packages):
        yield f"    runs {BROWSER_STEP}"


def manual_setup_steps(skill: Skill[Tier], needs: Iterable[Dependency]) -> list[str]:
    """Return how the user provides each program and secret, which no build can."""
    needs = list(needs)
    programs = (how_to_install(dependency.name) for dependency in needs if dependency.kind == "program")
    secrets = (dependency.name for dependency in needs if dependency.kind == "secret")
    commands = {name: ["orkas", "secret", "set", name, "--for", skill.source.owner] for name in secrets}
    return [*dict.fromkeys(programs), *(f"{name}: {shlex.join(argv)}" for name, argv in commands.items())]


def describe_readiness(skill: Skill[Tier], unmet: Sequence[Dependency]) -> list[str]:
    """Say what a skill still lacks, which is nothing if it is ready."""
    names = [
        f"{each.requirement} (a guess)" if each.is_guess else each.requirement
        for each in unmet
        if each.is_package
    ]
    lines = [f"It may need {line}" for line in manual_setup_steps(skill, unmet)]
    if packages := ", ".join(names):
        is_agreed = skill.source.project and skill.place in skill.source.project.pins
        action = "installs them" if is_agreed else "asks the user"
        return [f"Not installed yet: {packages}. The first call that needs them {action}.", *lines]
    return lines


def missing_name_advice(package: Dependency, version: str) -> str:
    major, minor, *_ = *version.split("."), "0"
    older = package._replace(suffix=f"<0.{minor}" if major == "0" else f"<{major}")
    return (
        f"The skill's own code uses a name that {package.name} {version} lacks, and may need an older "
        f"version. {_how_to_ask_for(older)}"
    )


def breaking_release_advice(older: Dependency) -> str:
    return (
        f"This error is typical of code that was written for an older {older.name}. Unless you can change "
        f"that code, it needs {older.name}{older.suffix}. {_how_to_ask_for(older)}"
    )


def _how_to_ask_for(package: Dependency) -> str:
    installer = "npm install -g" if package.kind == "node" else "pip install"
    requirement = shlex.quote(package.name + package.suffix)
    return f"To ask for that, call run_shell with this skill and: {installer} {requirement}"


def command_to_prepare(skill: Skill[Tier], *added: Dependency) -> str:
    options = [word for addition in added for word in ("--add", addition.requirement)]
    return shlex.join(["orkas", "pkg", "deps", skill.source.label, "--skill", skill.name, *options])
