"""Load a project, and compare each of its parts with what the user has agreed to."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.folders import Folders
from orkas_host.base.installed_packages import InstalledPackages
from orkas_host.base.paths import is_within
from orkas_host.base.project_root import LOCK, MANIFEST
from orkas_host.dependencies.locked import NOT_LOCKED
from orkas_host.packages.registry import Package, read_package
from orkas_host.projects.files import OUTSIDE, digest_of, file_digests, is_inside, read_file
from orkas_host.projects.git_files import local_only_paths
from orkas_host.projects.given_rights import GivenRights
from orkas_host.projects.lock import ProjectLock, parse_lock
from orkas_host.projects.manifest import ProjectManifest, parse_manifest
from orkas_host.projects.own_skills import own_skills
from orkas_host.projects.project import Project, ProjectPart, State
from orkas_host.projects.server_scripts import ServerCommand
from orkas_host.safety.permissions.project_trust import Trust, main_path, read_trust
from orkas_skills.skill import ProjectScope
from orkas_skills.tiers import Watch, watch_nothing


def load_project(
    folders: Folders, root: Path, nested: tuple[str, ...] = (), watch: Watch = watch_nothing
) -> Project:
    """Return a project, with any fault as its `problem`. A stranger's files are listed, but not read."""
    watch(root)
    watch(folders.projects)
    watch(folders.packages)
    trust = Trust(main_path(str(root)), "")
    try:
        trust = read_trust(folders, str(root)) or trust
        project = Project(root, trust, read_manifest(root), read_lock(root), nested=nested)
        return with_parts(folders, project, watch, reads=bool(trust.id))
    except (OrkasError, OSError) as error:
        return Project(root, replace(trust, id=""), problem=describe_error(error))


def read_manifest(root: Path) -> ProjectManifest:
    return parse_manifest(root, read_file(root, MANIFEST) or b"")


def read_lock(root: Path) -> ProjectLock:
    return parse_lock(root, data) if (data := read_file(root, LOCK)) else ProjectLock()


def with_parts(
    folders: Folders, project: Project, watch: Watch = watch_nothing, *, reads: bool = True
) -> Project:
    """Imports count only for code with a secret or a host, so that work on the repo withdraws no other."""
    project = replace(project, own_skills=tuple(own_skills(project.root, project.nested, watch, reads=reads)))
    given = GivenRights(folders, project, watch)
    parts = (
        with_imports(project, part, watch)
        if project.id and part.kind in ("connector", "skill") and given.has_any(part)
        else part
        for part in _parts(project, watch, reads=reads)
    )
    return with_states(folders, replace(project, parts=tuple(parts)))


def with_states(folders: Folders, project: Project) -> Project:
    """Judge each part anew, by the project's trust and lock."""
    parts, packages, titles = [], {}, set(project.trust.agreed.values())
    for part in project.parts:
        state: State = "changed" if part.title in titles else "new"
        if part.problem:
            state = "unusable"
        elif part.kind == "rules":
            state = "ready" if project.trust.rules_in(str(project.root)) == project.manifest.rules else state
        elif is_agreed(project, part):
            state = "ready"
            if part.kind == "package" and (package := stored_package(folders, project, part)):
                packages[part.name] = _in_scope(project, part.name, package)
            elif part.kind == "package":
                state = "not installed"
        parts.append(replace(part, state=state))
    return replace(project, parts=tuple(parts), packages=packages)


def is_agreed(project: Project, part: ProjectPart) -> bool:
    return all(digest in project.trust.agreed for digest in consent_digests(project, part))


def consent_digests(project: Project, part: ProjectPart) -> list[str]:
    """Return what agreeing to a part covers: its entry, pins and files, and then also what it imports."""
    manifest, lock = project.manifest, project.lock
    if part.kind == "package":
        pin = lock.packages.get(part.name)
        inferred = (
            sorted((place, each.digest) for place, each in pin.skill_dependencies.items()) if pin else []
        )
        terms: object = manifest.packages[part.name], pin and pin.stored_name(part.name, ""), inferred
    elif part.kind == "skill":
        terms = manifest.skills, lock.skill_dependencies.get(part.name, NOT_LOCKED).digest
    elif part.kind == "connector":
        terms = manifest.connectors[part.name], project.connector_entry(part.name).command
    else:
        terms = manifest.rules
    own = digest_of(part.title, part.content, terms)
    return [own, digest_of(own, part.imports)] if part.imports else [own]


def stored_package(folders: Folders, project: Project, part: ProjectPart) -> Package | None:
    """Return the package that the lock pins, if it is installed and its Python still exists."""
    pin = project.lock.packages.get(part.name)
    if pin and pin.matches(project.manifest.packages[part.name]):
        with suppress(OrkasError):
            package = read_package(folders.packages / pin.stored_name(part.name, part.content))
            needed = [
                package.tree,
                *(each / "bin" / "python" for each in package.runtime.virtualenvs.values()),
            ]
            return (
                package if all(map(os.path.exists, [*needed, package.runtime.environment or "/"])) else None
            )
    return None


def _in_scope(project: Project, name: str, package: Package) -> Package:
    """Give a shared package this project's rights and settings."""
    entry, record = project.manifest.packages[name], package.record
    pins = {place: each.digest for place, each in project.lock.packages[name].skill_dependencies.items()}
    record = replace(
        record,
        shims={program.name: program.name for program in record.release.programs},
        agreed=tuple(map(record.digest_of, record.release.contents.servers)),
        settings=entry.settings,
    )
    scope = ProjectScope(project.id, project.owner_of(name), package.name, entry.hosts, pins)
    return replace(package, record=record, project=scope)


def _parts(project: Project, watch: Watch, *, reads: bool) -> Iterator[ProjectPart]:
    for name, package in project.manifest.packages.items():
        paths = [package.source] if package.is_local else []
        if paths and not (is_inside(project.root, paths[0]) and (project.root / paths[0]).exists()):
            watch((project.root / paths[0]).parent)
            yield ProjectPart("package", name, problem=f"{paths[0]} does not exist, or is {OUTSIDE}.")
        else:
            yield _with_content(project.root, ProjectPart("package", name), paths if reads else [], watch)
    yield from (
        ProjectPart("skill", each.path, each.content, problem=each.problem) for each in project.own_skills
    )
    for name, connector in project.manifest.connectors.items():
        scripts = ServerCommand(project.root, connector).named_scripts() if reads else []
        yield _with_content(project.root, ProjectPart("connector", name), scripts, watch)
    if project.manifest.rules or project.trust.rules_in(str(project.root)):
        yield ProjectPart("rules", "")


def _with_content(root: Path, part: ProjectPart, paths: list[str], watch: Watch) -> ProjectPart:
    for path in paths:
        watch(os.path.dirname(os.path.realpath(root / path)))
    try:
        real = (os.path.realpath(root / path) for path in paths if part.kind == "package")
        local = {path for top in real for path in local_only_paths(top, watch)}
        digests = [file_digests(root, path, watch, without=local) for path in paths]
        return replace(part, content=digest_of(*digests) if paths else "")
    except (OrkasError, OSError) as error:
        return replace(part, problem=describe_error(error))


def with_imports(project: Project, part: ProjectPart, watch: Watch = watch_nothing) -> ProjectPart:
    """Add the digests of the project's other code that an own skill or a server runs."""
    if part.imports or part.loads or part.kind not in ("connector", "skill"):
        return part
    from orkas_host.projects.imported_code import ImportedCode  # Slow to import.

    root, entry = project.root, project.manifest.connectors[part.name] if part.kind == "connector" else None
    try:
        command = entry and ServerCommand(root, entry)
        code = ImportedCode(str(root), str(root / (entry.cwd if entry else "")), watch)
        found = code.digests_from(command.entry_points if command else [part.name])
        for each in command.other_files(watch) if command else ():
            watch(os.path.dirname(root / each))
            if digests := file_digests(root, each, watch):
                found[each] = digest_of(digests)
    except (OrkasError, OSError) as error:
        return replace(part, problem=describe_error(error))
    own = command.named_scripts() if command else [part.name]
    others = (each for each in found.items() if not any(is_within(each[0], path) for path in own))
    loads = {*code.package_paths, *(command.package_paths() if command else ())}
    return replace(part, imports=tuple(others), loads=tuple(sorted(loads)))


def with_installed_packages(folders: Folders, project: Project) -> Project:
    """Mark the parts that would refuse to start. That is too slow to find out at each load."""

    def is_changed(part: ProjectPart) -> bool:
        return part.state == "ready" and bool(InstalledPackages(folders, part.loads).first_change())

    parts = (replace(part, state="changed") if is_changed(part) else part for part in project.parts)
    return replace(project, parts=tuple(parts))
