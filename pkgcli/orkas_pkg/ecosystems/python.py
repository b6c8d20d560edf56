"""What a Python project declares: in `pyproject.toml`, Poetry's part of it, `setup.cfg` or `setup.py`."""

import configparser
import posixpath
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from orkas_host.packages.records import Declaration, Program
from orkas_pkg.ecosystems import requirements
from orkas_pkg.ecosystems.layout import Findings, Layout, table, texts

_COMMAND_TABLES = ("scripts", "gui-scripts", "entry-points.console_scripts", "plugins.console_scripts")
_DECIDING_TABLES = (
    "build-system",
    "tool.uv",
    "tool.hatch.metadata",
    "tool.hatch.build.hooks",
    "tool.poetry.build",
)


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
    settings: tuple[object, ...] = ()
    """Those that bear on what is installed, and are too many to show."""

    @property
    def says_anything(self) -> bool:
        """These files also hold the settings of linters."""
        return bool(self.commands or self.requirements or self.is_dynamic or self.description)


def find(layout: Layout, found: Findings) -> None:
    for file, scope in layout.manifests("pyproject.toml"):
        if file != layout.at_root("pyproject.toml"):
            found.declarations += filter(
                None, [found.attempt(file, partial(_for_scripts, layout, file, scope))]
            )
    if project := _root_project(layout, found):
        found.description = project.description
        found.programs += map(Program, project.commands)
        if project.commands or project.builder or project.is_dynamic:
            found.declarations.append(_to_build(layout, project))
        elif (
            declaration := _for_scripts(layout, project.file, "") if project.file.endswith(".toml") else None
        ):
            found.declarations.append(declaration)


def _for_scripts(layout: Layout, file: str, scope: str) -> Declaration | None:
    """A `pyproject.toml` that only lists what the scripts beside it import."""
    project = table(tomllib.loads(layout.text(file)), "project")
    lines, python = texts(project.get("dependencies")), str(project.get("requires-python", ""))
    return Declaration("python", file, scope, lines, python=python) if lines else None


def _root_project(layout: Layout, found: Findings) -> _Project | None:
    readers = {"pyproject.toml": _pyproject, "setup.cfg": _setup_cfg, "setup.py": _setup_py}
    files = [(file, read) for name, read in readers.items() if (file := layout.at_root(name))]
    parts = [part for file, read in files if (part := found.attempt(file, partial(read, layout, file)))]
    if (first := next((part for part in parts if part.says_anything), None)) is None:
        return None
    return _Project(
        file=first.file,
        description=next((part.description for part in parts if part.description), ""),
        commands=tuple(dict.fromkeys(name for part in parts for name in part.commands)),
        requirements=tuple(line for part in parts for line in part.requirements),
        python=next((part.python for part in parts if part.python), ""),
        builder=tuple(line for part in parts for line in part.builder),
        is_dynamic=any(part.is_dynamic for part in parts),
        settings=tuple(setting for part in parts for setting in part.settings),
    )


def _to_build(layout: Layout, project: _Project) -> Declaration:
    step = f"its build, with {', '.join(project.builder or ['setuptools'])}"
    unseen: list[str | None] = []
    if project.is_dynamic:
        step += ", which may name other dependencies and commands"
        unseen += [layout.at_root("setup.py"), *layout.all_named(r"[^/]*requirements.*\.(txt|in)")]
    if any(
        sign in line for line in project.requirements for sign in ("path=", "workspace=", "file:", "{root")
    ):
        unseen += layout.all_named(requirements.PROJECT_FILES)
    is_essential = bool(project.commands or (project.is_dynamic and not layout.skills))
    digest = layout.digest(unseen, *project.settings)
    return Declaration(
        "python", project.file, "", project.requirements, (step,), project.python, is_essential, digest
    )


def _pyproject(layout: Layout, file: str) -> _Project:
    document = tomllib.loads(layout.text(file))
    project, poetry = table(document, "project"), table(document, "tool", "poetry")
    build = table(document, "build-system")
    tables = [table(part, *name.split(".")) for part in (project, poetry) for name in _COMMAND_TABLES]
    lines = tuple(_dependencies(layout, document))
    uses_own_extras = any(line.startswith(f"{project.get('name')}[") for line in lines)
    return _Project(
        file,
        description=str(project.get("description") or poetry.get("description") or ""),
        commands=tuple(name for commands in tables for name in commands),
        requirements=lines,
        python=str(
            project.get("requires-python") or _from_poetry(table(poetry, "dependencies").get("python"))
        ),
        builder=(
            *texts(build.get("requires")),
            *(["a backend of its own"] if "backend-path" in build else ()),
        ),
        is_dynamic=not {"dependencies", "entry-points", "scripts"}.isdisjoint(texts(project.get("dynamic"))),
        settings=(
            *(table(document, *name.split(".")) for name in _DECIDING_TABLES),
            uses_own_extras and project.get("optional-dependencies"),
        ),
    )


def _dependencies(layout: Layout, document: dict[str, Any]) -> Iterator[str]:
    uv = table(document, "tool", "uv")
    yield from texts(table(document, "project").get("dependencies"))
    yield from _listed_in(
        layout, texts(table(document, "tool", "setuptools", "dynamic", "dependencies").get("file"))
    )
    for name, wish in table(document, "tool", "poetry", "dependencies").items():
        yield from [f"{name} {_worded(wish)}"] if name != "python" else ()
    yield from (f"{name} @ {_worded(source)}" for name, source in table(uv, "sources").items())
    indexes = uv["index"] if isinstance(uv.get("index"), list) else []
    yield from (f"the index {_worded(index)}" for index in indexes)


def _listed_in(layout: Layout, names: Iterable[str]) -> Iterator[str]:
    for name in names:
        yield from requirements.listed_in(
            layout, posixpath.normpath(posixpath.join(layout.root, name.strip()))
        )


def _worded(wish: Any) -> str:
    if isinstance(wish, list):
        return " or ".join(map(_worded, wish))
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
    needed = lines("options", "install_requires")
    if needed and needed[0].startswith("file:"):
        needed = list(_listed_in(layout, " ".join(needed).removeprefix("file:").split(",")))
    setup_requires = lines("options", "setup_requires")
    return _Project(
        file,
        description=" ".join(lines("metadata", "description")),
        commands=(
            *(entry.partition("=")[0].strip() for entry in entries),
            *map(posixpath.basename, lines("options", "scripts")),
        ),
        requirements=tuple(needed),
        python="".join(lines("options", "python_requires")),
        builder=("setuptools", *setup_requires) if setup_requires else (),
    )


def _setup_py(layout: Layout, file: str) -> _Project:
    """Skills' repos also give this name to scripts that have nothing to do with packaging."""
    source = layout.read(file)
    return _Project(
        file, is_dynamic=b"setup(" in source and (b"setuptools" in source or b"distutils" in source)
    )
