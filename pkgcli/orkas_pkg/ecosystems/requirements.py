"""Find the dependencies of Python scripts, in a `requirements.txt` or in their own PEP 723 block."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from orkas_host.base.shebang import read_head
from orkas_host.base.untyped_json import as_strings, dict_at
from orkas_host.dependencies.declared import joined, requirement_lines, script_block
from orkas_host.packages.records import Declaration
from orkas_pkg.ecosystems.layout import Findings, Layout

NAME = "requirements.txt"
PROJECT_FILES = r"pyproject\.toml|setup\.(cfg|py)|[^/]*\.(whl|tar\.gz)"

_INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[ =]*(?!\w+://)(\S.*)")
_LOCAL = re.compile(
    r"(-f|--find-links)[ =]*+(?!https?:)|(-e|--editable)?[ =]*([\w.\[\],-]+ *@ *)?"
    r"(\.|file:|[\w.-]+(/|\.whl\b|\.tar\.gz\b|\.zip\b))"
)
_TEST = re.compile(r"test_.*|.*_test\.py|conftest\.py")


def find(layout: Layout, findings: Findings) -> None:
    # Beside a project, that file is for its developers.
    is_project = any(each.steps and each.ecosystem == "python" for each in findings.declarations)
    readers: list[tuple[str, Callable[[], Declaration | None]]] = [
        (file, partial(_from_list, layout, file, scope))
        for file, scope in layout.manifests(NAME)
        if not (is_project and file == layout.at_root(NAME))
    ]
    scripts = [path for path in layout.scripts(".py") if not _TEST.fullmatch(posixpath.basename(path))]
    scripts += [each.file for each in findings.programs if each.file and "python3" in each.interpreter]
    readers += [(file, partial(_from_block, layout, file)) for file in dict.fromkeys(scripts)]
    declarations = (findings.attempt(file, read) for file, read in readers)
    findings.declarations += [each for each in declarations if each and each.requirements]


def decode_requirements(data: bytes) -> str:
    return joined(data.decode(json.detect_encoding(data)))  # PowerShell saves `pip freeze` as UTF-16.


def refuse_uv_sources(document: dict[str, Any]) -> None:
    """Refuse uv's sources, since ignoring them would install a stranger's package of the same name."""
    if not {"index", "sources"}.isdisjoint(dict_at(document, "tool", "uv")):
        raise ValueError("uv's sources are followed only for a project that is built")


def _from_list(layout: Layout, file: str, scope: str) -> Declaration:
    lines = listed_in(layout, file)
    steps = tuple(f"the build of {line}" for line in lines if _LOCAL.match(line))
    hashed = layout.all_named(PROJECT_FILES) if steps else []
    return Declaration("python", file, scope, lines, steps, digest=layout.digest(hashed))


def listed_in(layout: Layout, file: str) -> tuple[str, ...]:
    return tuple(_lines(layout, file, {file})) if layout.real(file) else ()


def _lines(layout: Layout, file: str, seen: set[str]) -> Iterator[str]:
    """Yield the requirements with included files expanded, so that the user sees all of them."""
    for line in requirement_lines(decode_requirements(layout.read(file))):
        include = _INCLUDE.fullmatch(line)
        path = layout.real(posixpath.join(posixpath.dirname(file), include[2])) if include else ""
        if not (include and path):
            yield line
        elif path not in seen:
            seen.add(path)
            note = " (a constraint)" if include[1] in ("-c", "--constraint") else ""
            yield from (each + note for each in _lines(layout, path, seen))


def _from_block(layout: Layout, file: str) -> Declaration | None:
    head = read_head(layout.tree / file) if (layout.tree / file).is_file() else b""
    if not (block := script_block(head.decode(errors="replace"))):
        return None
    refuse_uv_sources(block)
    python = str(block.get("requires-python", ""))
    return Declaration("python", file, file, as_strings(block.get("dependencies")), python=python)
