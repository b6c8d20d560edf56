"""What a `pyproject.toml` declares, Poetry's part of it included."""

import posixpath
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from orkas_host.base.untyped_json import table, texts
from orkas_host.packages.records import Declaration
from orkas_pkg.ecosystems import poetry, requirements
from orkas_pkg.ecosystems.layout import Layout

_COMMAND_TABLES = ("scripts", "gui-scripts", "entry-points.console_scripts", "plugins.console_scripts")
_DECIDING_TABLES = (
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
    """Whether only its build can tell all its commands and dependencies."""
    settings: tuple[object, ...] = ()
    """Those that bear on what is installed, and are too many to show."""
    extras: dict[str, tuple[str, ...]] = field(default_factory=dict)
    is_package: bool = True

    @property
    def says_anything(self) -> bool:
        """These files also hold the settings of linters."""
        return bool(self.commands or self.requirements or self.is_dynamic or self.description)


def read_pyproject(layout: Layout, file: str) -> PythonProject:
    document = tomllib.loads(layout.text(file))
    project, poetrys = table(document, "project"), table(document, "tool", "poetry")
    build = table(document, "build-system")
    tables = [table(part, *name.split(".")) for part in (project, poetrys) for name in _COMMAND_TABLES]
    lines = tuple(_dependencies(layout, document))
    uses_own_extras = any(line.startswith(f"{project.get('name')}[") for line in lines)
    return PythonProject(
        file,
        description=str(project.get("description") or poetrys.get("description") or ""),
        commands=tuple(name for commands in tables for name in commands),
        requirements=lines,
        python=_python_of(document),
        builder=(
            *texts(build.get("requires")),
            *(["a backend of its own"] if "backend-path" in build else ()),
        ),
        is_dynamic=not {"dependencies", "entry-points", "scripts"}.isdisjoint(texts(project.get("dynamic"))),
        settings=(
            *(table(document, *name.split(".")) for name in _DECIDING_TABLES),
            uses_own_extras and project.get("optional-dependencies"),
        ),
        extras=_extras_of(document),
        is_package=False not in (poetrys.get("package-mode"), table(document, "tool", "uv").get("package")),
    )


def for_scripts(layout: Layout, file: str, scope: str) -> Declaration | None:
    """A `pyproject.toml` that only lists what the scripts beside it import."""
    document = tomllib.loads(layout.text(file))
    poetrys = poetry.requirements(table(document, "tool", "poetry", "dependencies"))
    if not (lines := texts(table(document, "project").get("dependencies")) or tuple(poetrys)):
        return None
    requirements.refuse_own_sources(document)
    return Declaration("python", file, scope, lines, python=_python_of(document))


def listed_in_files(layout: Layout, names: Iterable[str]) -> Iterator[str]:
    for name in names:
        yield from requirements.listed_in(
            layout, posixpath.normpath(posixpath.join(layout.root, name.strip()))
        )


def _dependencies(layout: Layout, document: dict[str, Any]) -> Iterator[str]:
    uv = table(document, "tool", "uv")
    yield from texts(table(document, "project").get("dependencies"))
    yield from listed_in_files(
        layout, texts(table(document, "tool", "setuptools", "dynamic", "dependencies").get("file"))
    )
    for name, wish in table(document, "tool", "poetry", "dependencies").items():
        yield from [f"{name} {_worded(wish)}"] if name != "python" else ()
    yield from (f"{name} @ {_worded(source)}" for name, source in table(uv, "sources").items())
    indexes = uv["index"] if isinstance(uv.get("index"), list) else []
    yield from (f"the index {_worded(index)}" for index in indexes)


def _worded(wish: Any) -> str:
    if isinstance(wish, list):
        return " or ".join(map(_worded, wish))
    return " ".join(f"{key}={value}" for key, value in wish.items()) if isinstance(wish, dict) else str(wish)


def _python_of(document: dict[str, Any]) -> str:
    poetrys = table(document, "tool", "poetry", "dependencies").get("python", "")
    return str(table(document, "project").get("requires-python") or poetry.versions(str(poetrys)))


def _extras_of(document: dict[str, Any]) -> dict[str, tuple[str, ...]]:
    """One that names the project's other extras is taken to bring them all."""
    project = table(document, "project")
    extras = {name: texts(lines) for name, lines in table(project, "optional-dependencies").items()}
    every = tuple(line for lines in extras.values() for line in lines)
    own = f"{project.get('name')}["
    return {
        name: every if any(each.startswith(own) for each in lines) else lines
        for name, lines in extras.items()
    }
