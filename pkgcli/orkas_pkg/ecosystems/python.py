"""What a Python project declares: in `pyproject.toml`, Poetry's part of it, `setup.cfg` or `setup.py`."""

import configparser
import posixpath
import tomllib
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from orkas_host.packages.records import Declaration, Program
from orkas_pkg.ecosystems.layout import Findings, Layout, table, texts


@dataclass(frozen=True)
class _Project:
    file: str
    description: str = ""
    commands: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()
    python: str = ""
    builder: tuple[str, ...] = ()
    is_dynamic: bool = False
    """Whether only its build can tell all its commands and dependencies."""


def find(layout: Layout, found: Findings) -> None:
    for file, scope in layout.manifests("pyproject.toml"):
        is_nested = file != layout.at_root("pyproject.toml")
        project = found.attempt(file, partial(_pyproject, layout, file)) if is_nested else None
        if project and project.requirements and "poetry" not in " ".join(project.builder):
            found.declarations.append(_declaration(project, scope))
    if project := _root_project(layout, found):
        found.description = project.description
        found.programs += map(Program, project.commands)
        if project.commands or project.builder or project.is_dynamic:
            found.declarations.append(_to_build(layout, project))
        elif project.requirements:
            found.declarations.append(_declaration(project, ""))


def _root_project(layout: Layout, found: Findings) -> _Project | None:
    readers = {"pyproject.toml": _pyproject, "setup.cfg": _setup_cfg, "setup.py": _setup_py}
    files = [(file, read) for name, read in readers.items() if (file := layout.at_root(name))]
    parts = [part for file, read in files if (part := found.attempt(file, partial(read, layout, file)))]
    if not any(part.commands or part.requirements or part.is_dynamic or part.description for part in parts):
        return None
    return _Project(
        file=next(part.file for part in parts if part != _Project(part.file, builder=part.builder)),
        description=next((part.description for part in parts if part.description), ""),
        commands=tuple(dict.fromkeys(name for part in parts for name in part.commands)),
        requirements=tuple(line for part in parts for line in part.requirements),
        python=next((part.python for part in parts if part.python), ""),
        builder=tuple(line for part in parts for line in part.builder),
        is_dynamic=any(part.is_dynamic for part in parts),
    )


def _declaration(project: _Project, scope: str) -> Declaration:
    return Declaration("python", project.file, scope, project.requirements, python=project.python)


def _to_build(layout: Layout, project: _Project) -> Declaration:
    steps = [f"its build, with {', '.join(project.builder or ['setuptools'])}"]
    unseen: list[str | None] = []
    if project.is_dynamic:
        steps.append("which may name other dependencies and commands")
        lists = (path for path in layout.files if posixpath.dirname(path) == layout.root)
        unseen = [layout.at_root("setup.py"), *sorted(path for path in lists if "requirements" in path)]
    return replace(
        _declaration(project, ""),
        steps=(", ".join(steps),),
        is_essential=bool(project.commands or (project.is_dynamic and not layout.skills)),
        digest=layout.digest(unseen),
    )


def _pyproject(layout: Layout, file: str) -> _Project:
    document = tomllib.loads(layout.text(file))
    project, poetry = table(document, "project"), table(document, "tool", "poetry")
    groups = [
        ("scripts",),
        ("gui-scripts",),
        ("entry-points", "console_scripts"),
        ("plugins", "console_scripts"),
    ]
    poetrys = table(poetry, "dependencies")
    sources = table(document, "tool", "uv", "sources")
    return _Project(
        file,
        description=str(project.get("description") or poetry.get("description") or ""),
        commands=tuple(name for part in (project, poetry) for keys in groups for name in table(part, *keys)),
        requirements=(
            *texts(project.get("dependencies")),
            *(f"{name} {_worded(wish)}" for name, wish in poetrys.items() if name != "python"),
            *(f"{name} @ {_worded(source)}" for name, source in sources.items()),
        ),
        python=str(project.get("requires-python") or _from_poetry(poetrys.get("python"))),
        builder=texts(table(document, "build-system").get("requires")),
        is_dynamic=not {"dependencies", "entry-points", "scripts"}.isdisjoint(texts(project.get("dynamic"))),
    )


def _worded(wish: Any) -> str:
    return " ".join(f"{key}={value}" for key, value in wish.items()) if isinstance(wish, dict) else str(wish)


def _from_poetry(versions: Any) -> str:
    """Only a plain range is understood. The build checks any other."""
    text = str(versions or "").strip()
    return f">={text[1:]}" if text.startswith("^") and "|" not in text else text


def _setup_cfg(layout: Layout, file: str) -> _Project:
    config = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        config.read_string(layout.text(file), file)
    except configparser.Error as error:
        raise ValueError(" ".join(str(error).split())) from error

    def lines(section: str, key: str) -> list[str]:
        value = config.get(section, key, fallback="") or config.get(
            section, key.replace("_", "-"), fallback=""
        )
        return [line for each in value.splitlines() if (line := each.partition(" #")[0].strip())]

    entries = [
        line for kind in ("console", "gui") for line in lines("options.entry_points", f"{kind}_scripts")
    ]
    requirements = lines("options", "install_requires")
    return _Project(
        file,
        description=" ".join(lines("metadata", "description")),
        commands=(
            *(entry.partition("=")[0].strip() for entry in entries),
            *map(posixpath.basename, lines("options", "scripts")),
        ),
        requirements=tuple(requirements),
        python="".join(lines("options", "python_requires")),
        is_dynamic=any(line.startswith("file:") for line in requirements),
    )


def _setup_py(layout: Layout, file: str) -> _Project:
    """Skills' repos also give this name to scripts that have nothing to do with packaging."""
    source = layout.read(file)
    return _Project(
        file, is_dynamic=b"setup(" in source and (b"setuptools" in source or b"distutils" in source)
    )
