"""What Python scripts declare: in a `requirements.txt`, or in a PEP 723 block of their own."""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import takewhile
from typing import Any

from orkas_host.base.shebang import head_of
from orkas_host.base.untyped_json import table, texts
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
_OPENING, _CLOSING = "# /// script", "# ///"


def find(layout: Layout, found: Findings) -> None:
    # Beside a project, that file is for its developers.
    is_project = any(each.steps and each.ecosystem == "python" for each in found.declarations)
    readers: list[tuple[str, Callable[[], Declaration | None]]] = [
        (file, partial(_from_list, layout, file, scope))
        for file, scope in layout.manifests(NAME)
        if not (is_project and file == layout.at_root(NAME))
    ]
    scripts = [path for path in layout.scripts(".py") if not _TEST.fullmatch(posixpath.basename(path))]
    scripts += [each.file for each in found.programs if each.file and "python3" in each.interpreter]
    readers += [(file, partial(_from_block, layout, file)) for file in dict.fromkeys(scripts)]
    declarations = (found.attempt(file, read) for file, read in readers)
    found.declarations += [each for each in declarations if each and each.requirements]


def as_pip_reads(data: bytes) -> str:
    text = data.decode(json.detect_encoding(data))  # PowerShell saves `pip freeze` as UTF-16.
    return re.sub(r"(?m)^(?![ \t]*#)(.*)\\\r?\n", r"\1", text)


def refuse_own_sources(document: dict[str, Any]) -> None:
    """Without them, a stranger's package of the same name would be taken from the index."""
    if not {"index", "sources"}.isdisjoint(table(document, "tool", "uv")):
        raise ValueError("uv's sources are followed only for a project that is built")


def _from_list(layout: Layout, file: str, scope: str) -> Declaration:
    lines = listed_in(layout, file)
    steps = tuple(f"the build of {line}" for line in lines if _LOCAL.match(line))
    unseen = layout.all_named(PROJECT_FILES) if steps else []
    return Declaration("python", file, scope, lines, steps, digest=layout.digest(unseen))


def listed_in(layout: Layout, file: str) -> tuple[str, ...]:
    return tuple(_lines(layout, file, {file})) if layout.real(file) else ()


def _lines(layout: Layout, file: str, seen: set[str]) -> Iterator[str]:
    """With the files that it includes written out, so that the user sees all of it."""
    for written in as_pip_reads(layout.read(file)).splitlines():
        line = " ".join(re.sub(r"(^|\s)#.*|--hash[ =]\S+", "", written).split())
        include = _INCLUDE.fullmatch(line)
        path = layout.real(posixpath.join(posixpath.dirname(file), include[2])) if include else ""
        if not (include and path):
            yield from filter(None, [line])
        elif path not in seen:
            seen.add(path)
            note = " (a constraint)" if include[1] in ("-c", "--constraint") else ""
            yield from (each + note for each in _lines(layout, path, seen))


def _from_block(layout: Layout, file: str) -> Declaration | None:
    head = head_of(layout.tree / file) if (layout.tree / file).is_file() else b""
    if _OPENING.encode() not in head:
        return None
    lines = [line.rstrip() for line in head.decode(errors="replace").splitlines()]
    after = lines[lines.index(_OPENING) + 1 :] if _OPENING in lines else []
    comments = list(takewhile(lambda line: line.startswith("#"), after))
    if _CLOSING not in comments:
        if after:
            raise ValueError(f"its PEP 723 block has no closing line, {_CLOSING}")
        return None
    block = tomllib.loads("\n".join(line[1:] for line in comments[: comments.index(_CLOSING)]))
    refuse_own_sources(block)
    python = str(block.get("requires-python", ""))
    return Declaration("python", file, file, texts(block.get("dependencies")), python=python)
