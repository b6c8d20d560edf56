"""Building the environment of one skill. Each build is made aside, and holds all that the one before did."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from orkas_host.base.atomic import delete
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import private
from orkas_host.base.locks import locked
from orkas_host.base.stored import write_stored
from orkas_host.dependencies.dependency import INTERPRETER, Dependency, parse
from orkas_host.dependencies.environments import (
    FORMAT,
    RECORD,
    EnvironmentOwner,
    SkillEnvironment,
    read_environment,
)
from orkas_host.dependencies.messages import BROWSER_STEP, on_builds, on_packages
from orkas_host.packages.records import Declaration
from orkas_host.safety.sandbox.backends.choice import choose_backend
from orkas_host.safety.sandbox.spec import Backend
from orkas_pkg.changes import consent
from orkas_pkg.changes.apply import ChangeContext
from orkas_pkg.ecosystems.build_sandbox import BuildSandbox, StepOptions, open_build_sandbox
from orkas_pkg.ecosystems.layout import Layout
from orkas_pkg.ecosystems.npm import NodeBuild
from orkas_pkg.ecosystems.uv import PythonBuild

KEPT_BUILDS = 3
"""A job may still be running from an earlier one."""


def install(
    job: ChangeContext,
    owner: EnvironmentOwner,
    name: str,
    packages: Sequence[Dependency],
    *,
    replaces: bool = False,
) -> SkillEnvironment:
    """Ask, and then add `packages`. One that cannot be installed is recorded, and stops no other."""
    backend = choose_backend(job.folders).backend
    details = [f"The skill {name} needs:", *on_packages(packages), on_builds(backend)]
    question = f"Install the dependencies of the skill {name}?"
    consent.ask(job.folders, consent.ConsentRequest(job.action, owner.label, details, question), yes=job.yes)
    folder = private(owner.folder(job.folders))
    with locked(folder / "lock"):
        before = None if replaces else read_environment(job.folders, owner)
        environment = _best_build(job, owner, _merged(before, packages), backend, before)
        write_stored(folder / RECORD, FORMAT, asdict(environment))
        builds = sorted(
            (each for each in folder.iterdir() if each.is_dir()), key=lambda each: each.stat().st_mtime
        )
        for old in (
            each for each in builds[: None if replaces else -KEPT_BUILDS] if str(each) != environment.path
        ):
            delete(old)
    return environment


def _best_build(
    job: ChangeContext,
    owner: EnvironmentOwner,
    packages: list[Dependency],
    backend: Backend,
    before: SkillEnvironment | None,
) -> SkillEnvironment:
    environment = _build(job, owner, packages, backend, before)
    if python := _newer_python_for(environment, packages):
        job.progress.step(f"One of them needs Python {python.suffix}")
        with suppress(OrkasError):  # The first build stands, and its failure names that version.
            environment = _build(job, owner, _merged(None, [*packages, python]), backend, before)
    installed = _requirements_of(environment)
    keys = {each.key for each in installed}
    if lost := [each for each in _requirements_of(before) if each.key not in keys]:
        job.progress.step("What could not be replaced is put back")
        environment = _build(job, owner, [*lost, *installed], backend, environment)
    return environment


def _requirements_of(environment: SkillEnvironment | None) -> list[Dependency]:
    return [*filter(None, map(parse, environment.requirements if environment else ()))]


def _newer_python_for(environment: SkillEnvironment, packages: Sequence[Dependency]) -> Dependency | None:
    reasons = " ".join(environment.failed.get(each.typed, "") for each in packages)
    minors = [*map(int, re.findall(r"does not satisfy\s+Python>=3\.(\d+)", reasons))]
    return Dependency("python", INTERPRETER, f">=3.{max(minors)}") if minors else None


def _merged(before: SkillEnvironment | None, packages: Sequence[Dependency]) -> list[Dependency]:
    """What was there comes first, so that it wins a conflict."""
    return [*{each.key: each for each in (*_requirements_of(before), *packages)}.values()]


def _build(
    job: ChangeContext,
    owner: EnvironmentOwner,
    packages: list[Dependency],
    backend: Backend,
    before: SkillEnvironment | None,
) -> SkillEnvironment:
    built = private(owner.folder(job.folders) / os.urandom(4).hex())
    try:
        with open_build_sandbox(job.folders, f"{owner.label} {owner.origin}", built, backend) as workshop:
            empty = Layout(private(workshop.scratch / "empty"), set(), "", set(), set())
            python, failed = _fill(workshop, empty, packages)
            _download_browser(workshop, [each for each in packages if each.typed not in failed])
    except BaseException:
        delete(built)
        raise
    installed = tuple(each.typed for each in packages if each.typed not in failed)
    earlier = {
        typed: why for typed, why in (before.failed if before else {}).items() if typed not in installed
    }
    virtualenv = (python.virtualenvs[0].folder, python.virtualenvs[0].interpreter) if python else ()
    return SkillEnvironment(str(built), installed, earlier | failed, *virtualenv)


def _fill(
    workshop: BuildSandbox, layout: Layout, packages: list[Dependency]
) -> tuple[PythonBuild | None, dict[str, str]]:
    """Return the Python part, if there is one, and why each package that has failed did."""
    python = None
    failed: dict[str, str] = {}
    if for_python := [_declaration(each) for each in packages if each.kind == "python"]:
        workshop.progress.step("Installing the Python dependencies")
        (python := PythonBuild(workshop, layout, "0")).install(for_python)
        failed |= {each.path: each.reason for each in python.unmet}
    if for_node := [each for each in packages if each.kind == "node"]:
        workshop.progress.step("Installing the Node dependencies")
        node = NodeBuild(workshop, layout, [_declaration(each) for each in for_node])
        node.install()
        absent = (each for each in for_node if not (workshop.folder / "node_modules" / each.name).exists())
        failed |= {each.typed: omission.reason for each, omission in zip(absent, node.unmet, strict=False)}
    return python, failed


def _declaration(package: Dependency) -> Declaration:
    """A failure is reported under the declaration's file, which for npm must be empty."""
    if package.kind == "node":
        return Declaration("node", "", "", (package.name + package.suffix,))
    if package.name == INTERPRETER:
        return Declaration("python", package.typed, "", (), python=package.suffix)
    return Declaration("python", package.typed, "", (package.typed,))


def _download_browser(workshop: BuildSandbox, packages: Sequence[Dependency]) -> None:
    """Without one the rest still works, and a script that misses it names the system's."""
    for package in (each for each in packages if each.name == "playwright"):
        workshop.progress.step("Downloading a browser")
        folder = Path("python/bin" if package.kind == "python" else "node_modules/.bin")
        program, *arguments = BROWSER_STEP.split()
        with suppress(OrkasError):
            workshop.run([workshop.folder / folder / program, *arguments], workshop.scratch, StepOptions())
