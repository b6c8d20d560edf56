"""Choose exact versions for dependencies. A resolver may run a package's build, so it is confined."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from orkas_host.base.atomic import staging_folder
from orkas_host.base.folders import ensure_private_folder
from orkas_host.base.text import shorten
from orkas_host.dependencies.dependency import Dependency, canonical
from orkas_host.dependencies.locked import NOT_LOCKED, LockedDependencies
from orkas_host.packages.records import Declaration
from orkas_host.projects.files import MAX_FILE_BYTES
from orkas_host.projects.lock import PackagePin, ServerPin
from orkas_host.safety.guard.repos import read_text
from orkas_host.safety.sandbox.backends.choice import choose_backend
from orkas_pkg.backup import tracked_version
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.ecosystems.build_sandbox import BuildSandbox, StepError, open_build_sandbox
from orkas_pkg.ecosystems.discovery import layout_of
from orkas_pkg.ecosystems.layout import Layout
from orkas_pkg.ecosystems.npm import resolve_npm
from orkas_pkg.ecosystems.uv import PythonBuild
from orkas_pkg.projects.fetching import FetchedPackage
from orkas_pkg.projects.needs import Needs, are_locked, declared_requirements, requirements_of
from orkas_pkg.skill_environments import declaration_of

MAX_REASON = 300

_OTHER_LOCKS = ("bun.lock", "pnpm-lock.yaml", "yarn.lock")
_OWN_LOCKS = ("package-lock.json", "npm-shrinkwrap.json")


class Pinner:
    def __init__(self, context: ChangeContext) -> None:
        self.notes: list[str] = []
        self._context = context
        self._pin_inferred = cache(self._pin_inferred_anew)

    def pin_package(self, name: str, fetched: FetchedPackage, needs: Needs) -> PackagePin:
        """Return the package's pin, with the versions that the lock file has, as far as those still fit."""
        pin, release, requires = fetched.pin, fetched.record.release, declared_requirements(fetched)
        if not fetched.declarations:
            pin = replace(pin, dependencies=NOT_LOCKED)
        elif pin.dependencies.requires != requires:
            self._context.progress.step(f"Pinning the dependencies of {name}")
            files = tracked_version(fetched.tree.parent).own_files()
            layout = layout_of(fetched.tree, files, release.origin.subfolder, release.contents)
            with self._sandbox(name, release.origin.source, requires) as sandbox:
                locked = self._resolve(name, sandbox, layout, fetched.declarations)
            pin = replace(pin, dependencies=replace(locked, requires=requires))
        if release.origin.is_registry and not pin.version:
            pin = replace(pin, version=_version_in(pin.dependencies, release.origin.source))
        return replace(pin, skill_dependencies=self.pin_skills(needs, pin.skill_dependencies))

    def pin_skills(
        self, needs: Needs, locked: Mapping[str, LockedDependencies]
    ) -> dict[str, LockedDependencies]:
        return {
            place: locked[place]
            if are_locked({place: each}, locked)
            else self._pin_inferred(tuple(sorted(each)))
            for place, each in needs.items()
        }

    def pin_server(self, name: str, package: Dependency, root: Path, cwd: str) -> dict[str, ServerPin]:
        """Return the connector's pin by its name, or nothing if the registry gives no version."""
        if package.kind == "node" and not package.suffix and _is_installed_by(root, cwd, package.name):
            return {name: ServerPin(package.requirement)}
        source = f"npm:{package.name}" if package.kind == "node" else f"pypi:{canonical(package.name)}"
        if version := _version_in(self._pin_inferred((package,), name), source):
            return {name: ServerPin(package.requirement, version)}
        self.notes.append(f"{name} runs whichever version is newest. To pin it, write one into its command.")
        return {}

    def _pin_inferred_anew(
        self, packages: tuple[Dependency, ...], name: str = "a skill"
    ) -> LockedDependencies:
        requires = requirements_of(packages)
        self._context.progress.step(f"Pinning {shorten(', '.join(requires), 100)}")
        with self._sandbox("skills", "", requires) as sandbox:
            empty = Layout(ensure_private_folder(sandbox.scratch / "empty"), set(), "", set(), set())
            return replace(
                self._resolve(name, sandbox, empty, [*map(declaration_of, packages)]), requires=requires
            )

    def _resolve(
        self, name: str, sandbox: BuildSandbox, layout: Layout, declarations: Sequence[Declaration]
    ) -> LockedDependencies:
        python: dict[str, tuple[str, ...]] = {}
        npm: dict[str, dict[str, Any]] = {}
        for file, group in _npm_groups(layout, declarations).items():
            npm |= dict(self._attempts(name, partial(resolve_npm, sandbox, layout), group, file))
        if for_python := [each for each in declarations if each.ecosystem == "python"]:
            python = dict(self._attempts(name, PythonBuild(sandbox, layout, "0").resolve, for_python, ""))
        return LockedDependencies((), {key: pins for key, pins in python.items() if pins}, npm)

    def _attempts(
        self,
        name: str,
        resolve: Callable[[Sequence[Declaration]], Any],
        group: Sequence[Declaration],
        key: str,
    ) -> Iterator[tuple[str, Any]]:
        """Resolve all together, as a build does. Otherwise pin apart, or leave out, those that conflict."""
        try:
            yield key, resolve(group)
            return
        except StepError:
            fitting: list[Declaration] = []
        for each in group:
            try:
                yield (each.file, resolve([each])) if each.scope else (key, resolve([*fitting, each]))
                fitting += [] if each.scope else [each]
            except StepError as error:
                what, reason = each.file or ", ".join(each.requirements), " ".join(str(error).split())
                self.notes.append(f"Not pinned, for {name}: {what}. {shorten(reason, MAX_REASON)}")

    @contextmanager
    def _sandbox(self, name: str, source: str, requires: Sequence[str]) -> Iterator[BuildSandbox]:
        folders = self._context.folders
        with (
            staging_folder(folders) as work,
            open_build_sandbox(
                folders, name, source, work, choose_backend(folders).backend, requires
            ) as sandbox,
        ):
            yield sandbox


def _npm_groups(layout: Layout, declarations: Sequence[Declaration]) -> dict[str, list[Declaration]]:
    """Group by the `package.json` that npm runs beside. The commit pins one that has its own lock."""
    groups: dict[str, list[Declaration]] = {}
    for each in (each for each in declarations if each.ecosystem == "node"):
        file = each.file if each.file in layout.files else ""
        if not (file and any(os.fspath(Path(file).with_name(name)) in layout.files for name in _OWN_LOCKS)):
            groups.setdefault(file, []).append(each)
    return groups


def _is_installed_by(root: Path, cwd: str, package: str) -> bool:
    """`npx` prefers a package of the project's own, which the project's lock file pins."""
    name = re.escape(package)
    in_manifest = rf'ependencies"\s*:\s*\{{[^}}]*"{name}"'
    in_lock = rf"""node_modules/{name}"|^[ /'"]*{name}(@|": \[)"""
    patterns = {"package.json": in_manifest} | dict.fromkeys((*_OWN_LOCKS, *_OTHER_LOCKS), in_lock)
    files = (
        (root / folder / file, each)
        for folder in (Path(cwd), *Path(cwd).parents)
        for file, each in patterns.items()
    )
    return any(
        re.search(pattern, read_text(str(file), MAX_FILE_BYTES), re.MULTILINE) for file, pattern in files
    )


def _version_in(locked: LockedDependencies, source: str) -> str | None:
    """Return a registry package's version, unless that depends on the Python."""
    registry, _, name = source.partition(":")
    if registry == "npm":
        return locked.npm_version(name) or None
    pins = (line.partition("==") for line in locked.constraints_for(""))
    versions = [version for each, _, version in pins if canonical(each) == name.partition("[")[0]]
    return versions[0].partition(" ")[0] if len(versions) == 1 else None
