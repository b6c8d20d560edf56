"""Build the environment of one skill. Each build is made aside, and holds all that the one before did."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path

from orkas_host.base.atomic import delete_tree
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import ensure_private_folder
from orkas_host.base.locks import locked
from orkas_host.base.stored import write_stored
from orkas_host.dependencies.dependency import INTERPRETER, Dependency, parse
from orkas_host.dependencies.environments import (
    FORMAT,
    RECORD,
    EnvironmentOwner,
    SkillEnvironment,
    are_agreed,
    read_environment,
    read_locked,
)
from orkas_host.dependencies.locked import NOT_LOCKED, LockedDependencies
from orkas_host.dependencies.messages import BROWSER_STEP, describe_packages
from orkas_host.packages.records import Declaration
from orkas_host.safety.sandbox.backends.choice import choose_backend
from orkas_host.safety.sandbox.messages import describe_build_sandbox
from orkas_host.safety.sandbox.spec import UNCONFINED, Backend
from orkas_pkg.changes import consent
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.ecosystems.build_sandbox import BuildSandbox, open_build_sandbox
from orkas_pkg.ecosystems.layout import Layout
from orkas_pkg.ecosystems.npm import NodeBuild
from orkas_pkg.ecosystems.step_options import StepOptions
from orkas_pkg.ecosystems.uv import PythonBuild

_Build = Callable[[list[Dependency], SkillEnvironment | None], SkillEnvironment]

KEPT_BUILDS = 3
"""Earlier builds are kept, since a job may still be running from one."""


def install(
    context: ChangeContext,
    owner: EnvironmentOwner,
    name: str,
    packages: Sequence[Dependency],
    *,
    replaces: bool = False,
    if_missing: bool = False,
) -> SkillEnvironment:
    """Ask, and then add `packages`. One that cannot be installed is recorded, and stops no other."""
    backend = choose_backend(context.folders).backend
    details = [f"The skill {name} needs:", *describe_packages(packages), describe_build_sandbox(backend)]
    if backend is UNCONFINED or replaces or not are_agreed(context.folders, owner, packages):
        consent.ask(context, owner.label, f"Install the dependencies of the skill {name}?", details)
    folder = ensure_private_folder(owner.folder(context.folders))
    with locked(folder / "lock"):
        before = None if replaces else read_environment(context.folders, owner)
        if if_missing and before and before.is_intact and all(map(before.has_tried, packages)):
            return before
        build = partial(_build, context, owner, backend)
        environment = _best_build(context, build, _merged(before, packages), before)
        write_stored(folder / RECORD, FORMAT, asdict(environment))
        builds = sorted(filter(Path.is_dir, folder.iterdir()), key=os.path.getmtime)
        for old in builds if replaces else builds[:-KEPT_BUILDS]:
            if str(old) != environment.path:
                delete_tree(old)
    return environment


def _best_build(
    context: ChangeContext, build: _Build, packages: list[Dependency], before: SkillEnvironment | None
) -> SkillEnvironment:
    environment = build(packages, before)
    if python := _newer_python_for(environment, packages):
        context.progress.step(f"One of them needs Python {python.suffix}")
        with suppress(OrkasError):  # The first build stands, and its failure names that version.
            environment = build(_merged(None, [*packages, python]), before)
    installed = environment.packages
    keys = {*map(_merge_key, installed)}
    if before and (lost := [each for each in before.packages if _merge_key(each) not in keys]):
        context.progress.step("Restoring the packages whose new versions could not be installed")
        environment = build([*lost, *installed], environment)
    return environment


def _newer_python_for(environment: SkillEnvironment, packages: Sequence[Dependency]) -> Dependency | None:
    reasons = " ".join(environment.failed.get(package.requirement, "") for package in packages)
    minors = [*map(int, re.findall(r"does not satisfy\s+Python>=3\.(\d+)", reasons))]
    return Dependency("python", INTERPRETER, f">=3.{max(minors)}") if minors else None


def _merged(before: SkillEnvironment | None, packages: Sequence[Dependency]) -> list[Dependency]:
    """List what was installed first, so that it wins a conflict."""
    merged = (*(before.packages if before else ()), *packages)
    return [*{_merge_key(each): each for each in merged}.values()]


def _merge_key(package: Dependency) -> object:
    """A requirement replaces one with the same key. Extras alone have their own, so they keep a bound."""
    return package.requirement if package.suffix.endswith("]") else package.key


def _build(
    context: ChangeContext,
    owner: EnvironmentOwner,
    backend: Backend,
    packages: list[Dependency],
    before: SkillEnvironment | None,
) -> SkillEnvironment:
    built = ensure_private_folder(owner.folder(context.folders) / os.urandom(4).hex())
    try:
        with open_build_sandbox(
            context.folders,
            owner.label,
            owner.origin,
            built,
            backend,
            [each.requirement for each in packages],
        ) as sandbox:
            empty = Layout(ensure_private_folder(sandbox.scratch / "empty"), set(), "", set(), set())
            python, failed = _fill(sandbox, empty, packages, _pins_for(context, owner, packages))
            _download_browser(sandbox, [package for package in packages if package.requirement not in failed])
    except BaseException:
        delete_tree(built)
        raise
    installed = tuple(package.requirement for package in packages if package.requirement not in failed)
    failed_before = before.failed if before else {}
    earlier = {typed: why for typed, why in failed_before.items() if typed not in installed}
    virtualenv = (python.virtualenvs[0].folder, python.virtualenvs[0].interpreter) if python else ()
    return SkillEnvironment(str(built), installed, earlier | failed, *virtualenv)


def _pins_for(
    context: ChangeContext, owner: EnvironmentOwner, packages: Sequence[Dependency]
) -> LockedDependencies:
    """Return a project's pins, unless the user has asked for another version of one of its packages."""
    pins = read_locked(context.folders, owner)
    pinned = {each.key for each in filter(None, map(parse, pins.requires))}
    is_overridden = any(each.key in pinned and each.requirement not in pins.requires for each in packages)
    return NOT_LOCKED if is_overridden else pins


def _fill(
    sandbox: BuildSandbox, layout: Layout, packages: list[Dependency], pins: LockedDependencies
) -> tuple[PythonBuild | None, dict[str, str]]:
    """Install the packages. Return the Python build, if there is one, and the error of each that failed."""
    python = None
    failed: dict[str, str] = {}
    if for_python := [declaration_of(package) for package in packages if package.kind == "python"]:
        sandbox.progress.step("Installing the Python dependencies")
        (python := PythonBuild(sandbox, layout, "0", pins)).install(for_python)
        failed |= {omission.path: omission.reason for omission in python.unmet}
    if for_node := [package for package in packages if package.kind == "node"]:
        sandbox.progress.step("Installing the Node dependencies")
        node = NodeBuild(sandbox, layout, [declaration_of(package) for package in for_node], pins)
        node.install()
        absent = (each for each in for_node if not (sandbox.folder / "node_modules" / each.name).exists())
        failed |= {
            each.requirement: omission.reason for each, omission in zip(absent, node.unmet, strict=False)
        }
    return python, failed


def declaration_of(package: Dependency) -> Declaration:
    """A failure is reported under the declaration's file, which for npm must be empty."""
    if package.kind == "node":
        return Declaration("node", "", "", (package.name + package.suffix,))
    if package.name == INTERPRETER:
        return Declaration("python", package.requirement, "", (), python=package.suffix)
    return Declaration("python", package.requirement, "", (package.requirement,))


def _download_browser(sandbox: BuildSandbox, packages: Sequence[Dependency]) -> None:
    """Download Playwright's browser. A failure is ignored: a script that misses it names the system's."""
    for package in (package for package in packages if package.name == "playwright"):
        sandbox.progress.step("Downloading a browser")
        folder = Path("python/bin" if package.kind == "python" else "node_modules/.bin")
        program, *arguments = BROWSER_STEP.split()
        with suppress(OrkasError):
            sandbox.run([sandbox.folder / folder / program, *arguments], sandbox.scratch, StepOptions())
