"""Load a project, and compare each of its parts with what the user has agreed to."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from orkas_host.base.command_files import SERVER_SCRIPT_SUFFIXES, relative_files
from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.folders import Folders
from orkas_host.base.project_root import LOCK, MANIFEST
from orkas_host.dependencies.locked import NOT_LOCKED
from orkas_host.packages.registry import Package, read_package
from orkas_host.projects.files import OUTSIDE, digest_of, file_digests, is_inside, read_file
from orkas_host.projects.lock import ProjectLock, parse_lock
from orkas_host.projects.manifest import ConnectorEntry, ProjectManifest, parse_manifest
from orkas_host.projects.own_skills import own_skills
from orkas_host.projects.project import Part, Project, State
from orkas_host.safety.permissions.project_trust import Trust, main_path, read_trust
from orkas_skills.skill import ProjectScope
from orkas_skills.tiers import Watch, watch_nothing

_CODE = (*SERVER_SCRIPT_SUFFIXES, "package.json")
_INTERPRETER = re.compile(r"bun|node|perl|php|python[\d.]*|ruby|run|(ba|z)?sh|tsx")


def load_project(
    folders: Folders, root: Path, nested: tuple[str, ...] = (), watch: Watch = watch_nothing
) -> Project:
    """Return a project, with any fault as its `problem`. A stranger's files are listed, but not read."""
    watch(root)
    watch(folders.projects)
    watch(folders.packages)
    try:
        manifest, lock = read_manifest(root), read_lock(root)
        reads = read_trust(folders, str(root)) is not None
        return project_from(folders, root, manifest, lock, nested, watch, reads=reads)
    except (OrkasError, OSError) as error:
        return Project(root, Trust(str(root), ""), problem=describe_error(error))


def read_manifest(root: Path) -> ProjectManifest:
    return parse_manifest(root, read_file(root, MANIFEST) or b"")


def read_lock(root: Path) -> ProjectLock:
    return parse_lock(root, data) if (data := read_file(root, LOCK)) else ProjectLock()


def project_from(
    folders: Folders,
    root: Path,
    manifest: ProjectManifest,
    lock: ProjectLock,
    nested: tuple[str, ...],
    watch: Watch = watch_nothing,
    *,
    reads: bool = True,
) -> Project:
    trust = read_trust(folders, str(root)) or Trust(main_path(str(root)), "")
    project = Project(
        root,
        trust,
        manifest,
        lock,
        own_skills=tuple(own_skills(root, nested, watch, reads=reads)),
        nested=nested,
    )
    return with_states(folders, replace(project, parts=tuple(_parts(project, watch, reads=reads))))


def with_states(folders: Folders, project: Project) -> Project:
    """Judge each part anew, by the project's trust and lock."""
    parts, packages, titles = [], {}, set(project.trust.agreed.values())
    for part in project.parts:
        state: State = "changed" if part.title in titles else "new"
        if part.problem:
            state = "unusable"
        elif part.kind == "rules":
            state = "ready" if project.trust.rules_in(str(project.root)) == project.manifest.rules else state
        elif consent_digest(project, part) in project.trust.agreed:
            state = "ready"
            if part.kind == "package" and (package := stored_package(folders, project, part)):
                packages[part.name] = _in_scope(project, part.name, package)
            elif part.kind == "package":
                state = "not installed"
        parts.append(replace(part, state=state))
    return replace(project, parts=tuple(parts), packages=packages)


def consent_digest(project: Project, part: Part) -> str:
    """Return what agreeing to a part covers: its entry, its pinned versions and its files."""
    manifest, lock = project.manifest, project.lock
    if part.kind == "package":
        pin = lock.packages.get(part.name)
        inferred = (
            sorted((place, each.digest) for place, each in pin.skill_dependencies.items()) if pin else []
        )
        terms: object = manifest.packages[part.name], pin and pin.stored_name(part.name, ""), inferred
    elif part.kind == "skill":
        terms = manifest.skills, lock.skill_dependencies.get(part.name, NOT_LOCKED).digest
    else:
        terms = manifest.connectors[part.name] if part.kind == "connector" else manifest.rules
    return digest_of(part.title, part.content, terms)


def stored_package(folders: Folders, project: Project, part: Part) -> Package | None:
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


def _parts(project: Project, watch: Watch, *, reads: bool) -> Iterator[Part]:
    for name, package in project.manifest.packages.items():
        paths = [package.source] if package.is_local else []
        if paths and not (is_inside(project.root, paths[0]) and (project.root / paths[0]).exists()):
            watch((project.root / paths[0]).parent)
            yield Part("package", name, problem=f"{paths[0]} does not exist, or is {OUTSIDE}.")
        else:
            yield _with_content(project.root, Part("package", name), paths if reads else [], watch)
    yield from (Part("skill", each.path, each.content, problem=each.problem) for each in project.own_skills)
    for name, connector in project.manifest.connectors.items():
        scripts = _scripts_of(project.root, connector) if reads else []
        yield _with_content(project.root, Part("connector", name), scripts, watch)
    if project.manifest.rules or project.trust.rules_in(str(project.root)):
        yield Part("rules", "")


def _with_content(root: Path, part: Part, paths: list[str], watch: Watch) -> Part:
    for path in paths:
        watch(os.path.dirname(os.path.realpath(root / path)))
    try:
        digests = [file_digests(root, path, watch) for path in paths]
        return replace(part, content=digest_of(*digests) if paths else "")
    except (OrkasError, OSError) as error:
        return replace(part, problem=describe_error(error))


def _scripts_of(root: Path, entry: ConnectorEntry) -> list[str]:
    """Return the code that a server's command names in the project, whether or not it exists yet."""
    line = re.sub(r"\$\{[^}]*\}/", "./", " ".join(entry.command))  # A shell's line counts too.
    words = tuple(
        word for word in re.split(r"""[\s;&|'"]+""", line) if word.isprintable() and 0 < len(word) < 255
    )
    modules = [word.replace(".", "/") for flag, word in pairwise(words) if flag == "-m"]
    run = [word for program, word in pairwise(("sh", *words)) if _INTERPRETER.fullmatch(program)]
    code = [file for file in relative_files(words) if file.endswith(_CODE) or file in run or "/.bin/" in file]
    code += [module + ending for module in modules for ending in (".py", "/__main__.py")]
    paths = (os.path.join(entry.cwd, file) for file in code if not os.path.isdir(root / entry.cwd / file))
    return [path for path in paths if is_inside(root, path)]
