"""Build a package's environment. It embeds its path, so it is made in place before a record names it."""

import os
import re
from dataclasses import replace
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.dependencies.locked import NOT_LOCKED, LockedDependencies
from orkas_host.packages.records import FROM_REGISTRY, Environment, Record, Release
from orkas_host.packages.registry import BUILT, TREE
from orkas_host.safety.sandbox.spec import Backend
from orkas_pkg.backup import UNFINISHED, tracked_environment, tracked_version
from orkas_pkg.commands.shims import is_command_name
from orkas_pkg.ecosystems import registries
from orkas_pkg.ecosystems.build_sandbox import BuildSandbox, open_build_sandbox
from orkas_pkg.ecosystems.discovery import layout_of
from orkas_pkg.ecosystems.layout import Layout
from orkas_pkg.ecosystems.npm import NodeBuild, has_npm, node_version
from orkas_pkg.ecosystems.uv import PythonBuild


def build(
    folders: Folders,
    name: str,
    record: Record,
    tree: Path,
    backend: Backend,
    locked: LockedDependencies = NOT_LOCKED,
) -> Release:
    release = record.release
    folder = ensure_private_folder(ensure_private_folder(folders.environments) / name / os.urandom(4).hex())
    (folder / UNFINISHED).touch()
    files = tracked_version(tree.parent).own_files()
    layout = layout_of(tree, files, release.origin.subfolder, release.contents)
    built = ensure_private_folder(folder / BUILT)
    requirements = [line for declaration in record.declarations for line in declaration.requirements]
    with open_build_sandbox(folders, name, release.origin.source, built, backend, requirements) as sandbox:
        release = replace(release, environment=_fill(sandbox, record, layout, locked))
    release = registries.as_installed(release) if release.origin.is_registry else release
    _refuse_incomplete(release)
    (tracked := tracked_environment(folder)).record(tracked.fingerprints())
    (folder / UNFINISHED).unlink()
    return release


def _fill(sandbox: BuildSandbox, record: Record, layout: Layout, locked: LockedDependencies) -> Environment:
    origin, version = record.release.origin, record.release.version
    pinned = [
        registries.declaration_for(origin, version) if each.file == FROM_REGISTRY else each
        for each in record.declarations
    ]
    for_python = [declaration for declaration in pinned if declaration.ecosystem == "python"]
    for_node = [declaration for declaration in pinned if declaration.ecosystem == "node"]
    python = PythonBuild(sandbox, layout, _version(record.release), locked) if for_python else None
    node = NodeBuild(sandbox, layout, for_node, locked) if for_node else None
    commands = []
    if python:
        sandbox.progress.step("Installing the Python dependencies")
        python.install(for_python)
        commands = python.entry_points() if any(each.steps and not each.scope for each in for_python) else []
    if node:
        sandbox.progress.step("Installing the Node dependencies")
        node.install()
    return Environment(
        path=str(sandbox.folder.parent),
        declarations=record.declarations,
        unmet=(*(python.unmet if python else ()), *(node.unmet if node else ())),
        virtualenvs=tuple(python.virtualenvs if python else ()),
        entry_points=tuple(filter(is_command_name, commands)),
        node=node_version(sandbox) if node and has_npm() else None,
    )


def _version(release: Release) -> str:
    tag = re.fullmatch(r"v?(\d+(\.\d+)+)", release.origin.ref or "")
    return tag[1] if tag else f"0.0.0+g{release.version[:8]}"


def _refuse_incomplete(release: Release) -> None:
    environment = release.environment
    assert environment
    copy = Path(environment.path, BUILT, TREE)
    for program in release.programs:
        is_made = program.name in environment.entry_points
        if not (is_made or (program.file and (not environment.node or (copy / program.file).is_file()))):
            raise OrkasError("build_failed", f"Its build did not make the command {program.name}.")
    if not (release.programs or release.contents.skills or release.contents.plugins):
        raise OrkasError("no_skills", "It has no skills, and its build made no commands.")
