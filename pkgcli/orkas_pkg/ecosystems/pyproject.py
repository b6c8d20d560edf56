"""Read the commands and dependencies in a `pyproject.toml`, including Poetry's tables."""

import posixpath
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from orkas_host.base.untyped_json import as_strings, dict_at
from orkas_host.packages.records import Declaration
from orkas_pkg.ecosystems import poetry, requirements
from orkas_pkg.ecosystems.layout import Layout

_COMMAND_TABLES = ("scripts", "gui-scripts", "entry-points.console_scripts", "plugins.console_scripts")
_HASHED_TABLES = (
    "build-system",
    "tool.uv",
    "tool.hatch.metadata",
    "tool.hatch.build.hooks",
    "tool.poetry.build",
)


@dataclass(frozen=True)
class PythonProject:
    file: str
    description: str = ""
    commands: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()
    python: str = ""
    builder: tuple[str, ...] = ()
    is_dynamic: bool = False
    """This is true if only a build can tell all the commands and dependencies."""
    settings: tuple[object, ...] = ()
    """These affect what is installed. They are hashed, since they are too many to show."""
    extras: dict[str, tuple[str, ...]] = field(default_factory=dict)
    is_package: bool = True

    @property
    def has_metadata(self) -> bool:
        """Return whether the file describes a project, since it may hold only the settings of linters."""
        return bool(self.commands or self.requirements or self.is_dynamic or self.description)


def read_pyproject(layout: Layout, file: str) -> PythonProject:
    document = tomllib.loads(layout.text(file))
    project, poetry_table = dict_at(document, "project"), dict_at(document, "tool", "poetry")
    build = dict_at(document, "build-system")
    tables = [dict_at(part, *name.split(".")) for part in (project, poetry_table) for name in _COMMAND_TABLES]
    own_backend = ["a backend of its own"] if "backend-path" in build else []
    lines = tuple(_dependencies(layout, document))
    uses_own_extras = any(line.startswith(f"{project.get('name')}[") for line in lines)
    package_modes = (poetry_table.get("package-mode"), dict_at(document, "tool", "uv").get("package"))
    return PythonProject(
        file,
        description=str(project.get("description") or poetry_table.get("description") or ""),
        commands=tuple(name for commands in tables for name in commands),
        requirements=lines,
        python=_python_of(document),
        builder=(*as_strings(build.get("requires")), *own_backend),
        is_dynamic=not {"dependencies", "entry-points", "scripts"}.isdisjoint(
            as_strings(project.get("dynamic"))
        ),
        settings=(
            *(dict_at(document, *name.split(".")) for name in _HASHED_TABLES),
            uses_own_extras and project.get("optional-dependencies"),
        ),
        extras=_extras_of(document),
        is_package=False not in package_modes,
    )


def for_scripts(layout: Layout, file: str, scope: str) -> Declaration | None:
    """Read a `pyproject.toml` that only lists what the scripts beside it import."""
    document = tomllib.loads(layout.text(file))
    from_poetry = poetry.requirements(dict_at(document, "tool", "poetry", "dependencies"))
    if not (lines := as_strings(dict_at(document, "project").get("dependencies")) or tuple(from_poetry)):
        return None
    requirements.refuse_uv_sources(document)
    return Declaration("python", file, scope, lines, python=_python_of(document))


def listed_in_files(layout: Layout, names: Iterable[str]) -> Iterator[str]:
    for name in names:
        path = posixpath.normpath(posixpath.join(layout.root, name.strip()))
        yield from requirements.listed_in(layout, path)


def _dependencies(layout: Layout, document: dict[str, Any]) -> Iterator[str]:
    uv = dict_at(document, "tool", "uv")
    yield from as_strings(dict_at(document, "project").get("dependencies"))
    dynamic = dict_at(document, "tool", "setuptools", "dynamic", "dependencies")
    yield from listed_in_files(layout, as_strings(dynamic.get("file")))
    for name, constraint in dict_at(document, "tool", "poetry", "dependencies").items():
        if name != "python":
            yield f"{name} {_describe(constraint)}"
    yield from (f"{name} @ {_describe(source)}" for name, source in dict_at(uv, "sources").items())
    indexes = uv["index"] if isinstance(uv.get("index"), list) else []
    yield from (f"the index {_describe(index)}" for index in indexes)


def _describe(constraint: Any) -> str:
    if isinstance(constraint, list):
        return " or ".join(map(_describe, constraint))
    if isinstance(constraint, dict):
        return " ".join(f"{key}={value}" for key, value in constraint.items())
    return str(constraint)


def _python_of(document: dict[str, Any]) -> str:
    constraint = dict_at(document, "tool", "poetry", "dependencies").get("python", "")
    return str(dict_at(document, "project").get("requires-python") or poetry.versions(str(constraint)))


def _extras_of(document: dict[str, Any]) -> dict[str, tuple[str, ...]]:
    """Return each extra's requirements. One that names another of the project's extras gets them all."""
    project = dict_at(document, "project")
    extras = {name: as_strings(lines) for name, lines in dict_at(project, "optional-dependencies").items()}
    every = tuple(line for lines in extras.values() for line in lines)
    own = f"{project.get('name')}["
    nested = [name for name, lines in extras.items() if any(line.startswith(own) for line in lines)]
    return extras | dict.fromkeys(nested, every)
