"""Install a command-line tool from npm's or Python's registry, as a package that has no files of its own.

The installer chooses the version, with the user's index settings. The rest is read from what it installed.
"""

import email
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from email.message import Message
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.paths import is_within
from orkas_host.packages.records import FROM_REGISTRY, Declaration, Origin, Program, Release
from orkas_host.packages.registry import BUILT, TREE
from orkas_pkg.commands.shims import is_command_name
from orkas_pkg.ecosystems import executables
from orkas_pkg.ecosystems.layout import Layout
from orkas_pkg.ecosystems.node import NAME, NodeProject
from orkas_pkg.local_edits import files_in
from orkas_skills.runtime import site_packages

MAX_READ_BYTES = 16 << 20


def declaration_for(origin: Origin, version: str | None = None) -> Declaration:
    registry, _, name = origin.source.partition(":")
    version = version or origin.ref
    if registry == "npm":
        return Declaration(
            "node", FROM_REGISTRY, "", (f"{name}@{version}" if version else name,), is_essential=True
        )
    specifier = f"=={version}" if version and version[0].isalnum() else version or ""
    return Declaration("python", FROM_REGISTRY, "", (name + specifier,), is_essential=True)


def as_installed(release: Release) -> Release:
    """Return a release that has just been built, with its version, description and commands."""
    assert release.environment
    if release.origin.source.startswith("npm:"):
        project, programs = _npm_project(release)
        version, description = (str(project.fields.get(key) or "") for key in ("version", "description"))
    else:
        metadata, programs = _metadata(release), [*_python_programs(release)]
        version, description = metadata["Version"] or "", metadata["Summary"] or ""
    if not (programs := [program for program in programs if is_command_name(program.name)]):
        advice = f"To give a package this library, run: orkas pkg deps NAME --add {_as_added(release)}"
        raise OrkasError("no_skills", f"{release.origin.source} has no command. {advice}")
    made = tuple(program.name for program in programs if program.file is None)
    contents = replace(release.contents, description=description, programs=tuple(programs))
    return replace(
        release,
        version=version,
        contents=contents,
        environment=replace(release.environment, entry_points=made),
    )


def readme_of(release: Release) -> str:
    if not release.origin.source.startswith("npm:"):
        return str(_metadata(release).get_payload())
    files = sorted(_npm_folder(release).glob("[Rr][Ee][Aa][Dd][Mm][Ee]*"))
    return _text_of(release, files[0]) if files else ""


def _as_added(release: Release) -> str:
    return release.origin.source.removeprefix("pypi:")


def _built(release: Release) -> Path:
    assert release.environment
    return Path(release.environment.path, BUILT)


def _text_of(release: Release, file: Path) -> str:
    """Read an installed file. The package's own code may have made it a link to one of the user's."""
    if not (file.is_file() and is_within(os.path.realpath(file), os.path.realpath(_built(release)))):
        return ""
    with file.open("rb") as stream:
        return stream.read(MAX_READ_BYTES).decode("utf-8-sig", "replace")


def _npm_folder(release: Release) -> Path:
    return _built(release) / "node_modules" / release.origin.source.removeprefix("npm:")


def _npm_project(release: Release) -> tuple[NodeProject, list[Program]]:
    folder = _npm_folder(release)
    if not _text_of(release, folder / NAME):
        raise OrkasError("build_failed", f"npm has not installed {release.origin.source}.")
    layout = Layout(folder, set(files_in(folder)), "", set(), set())
    project = NodeProject(layout, NAME)
    programs = (
        executables.program(layout, name, file)
        for name, file in project.commands.items()
        if layout.real(file)
    )
    from_copy = os.path.relpath(folder, _built(release) / TREE)
    return project, [replace(each, file=f"{from_copy}/{each.file}") for each in programs]


def _dist_info(release: Release) -> Path:
    name = release.origin.source.removeprefix("pypi:").partition("[")[0]
    assert release.environment
    for folder in site_packages(_built(release) / release.environment.virtualenvs[0].folder):
        for found in folder.glob("*.dist-info"):
            if re.sub(r"[-_.]+", "-", found.stem.rpartition("-")[0].lower()) == name:
                return found
    raise OrkasError("build_failed", f"uv has not installed {release.origin.source}.")


def _metadata(release: Release) -> Message:
    return email.message_from_string(_text_of(release, _dist_info(release) / "METADATA"))


def _python_programs(release: Release) -> Iterator[Program]:
    record = _text_of(release, _dist_info(release) / "RECORD")
    return map(Program, sorted(re.findall(r"^(?:\.\./)+bin/([^/,]+),", record, re.MULTILINE)))
