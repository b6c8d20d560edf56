"""Find the project's code that a script leads to, by the names in its text."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import product, takewhile

from orkas_host.base.errors import OrkasError
from orkas_host.base.paths import is_within, path_and_parents
from orkas_host.projects.files import MAX_FILES, file_digest, walk
from orkas_host.projects.git_files import may_be_tracked
from orkas_host.safety.guard.repos import read_text
from orkas_skills.tiers import Watch

MAX_PATH_PARTS = 12

_NODE = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
_CODE = (*_NODE, ".bash", ".php", ".pl", ".pm", ".py", ".rb", ".sh", ".zsh")
_NATIVE = (".node", ".so", ".wasm")
_PYTHON_MODULE = re.compile(
    r"""(?:^|[;:])[ \t]*+(?:from +(?P<dots>\.*+)(?P<one>[\w.]*+) +import\b|import +(?P<many>[\w., ]++))"""
    r"""|(?:import_module\(|__import__\(| -m |= *(?=["'][\w.]++:))["']?(?P<named>\w++)""",
    re.MULTILINE,
)
_SEARCH_PATH = re.compile(r"(?:sys\.path|PYTHONPATH).*")
_LOADED = re.compile(
    r"""(?:\b(?:from|import|require(?:_once|_relative)?|source)[ (]+|^[ \t]*+\. +)["'`]?([\w@~./-]++)""",
    re.MULTILINE,
)
_JOINED = re.compile(r"""["'] *+[/,] *+["']""")
_WORD = re.compile(r"[\w@./-]++")


class ImportedCode:
    """A name counts in each folder where it could be found, since code may add any of them to its path."""

    def __init__(self, root: str, folder: str, watch: Watch) -> None:
        """The scripts run in `folder`."""
        self._root = root
        self._folder = folder
        self._watch = watch
        self._tried: set[str] = set()

    def digests_from(self, scripts: Iterable[str]) -> dict[str, str]:
        """Map each file that the scripts lead to, by its path in the project, to its digest."""
        files = [file for script in scripts for file in self._code_at(script)]
        starts, seen = {*files}, {*files}
        folders = {self._folder, *(os.path.dirname(file) for file in files)}
        for file in files:
            text = "" if file.endswith(_NATIVE) else read_text(file)
            folders |= set(self._added_folders(file, text))
            found = (each for path in self._paths_in(file, text, folders) for each in self._code_at(path))
            files += (new := sorted({*found} - seen))
            seen.update(new)
            if len(seen) > MAX_FILES:
                raise OrkasError("too_large", f"Its code imports over {MAX_FILES:,} of the project's files.")
        return {os.path.relpath(file, self._root): file_digest(file) for file in sorted(seen - starts)}

    def _paths_in(self, file: str, text: str, folders: set[str]) -> Iterator[str]:
        near = self._folders_around(file)
        yield from (f"{folder}/{name}" for name in _file_names(text) for folder in (*near, self._folder))
        if not file.endswith(_NODE):
            yield from _python_paths(file, text, {*folders, *near, *(f"{each}/src" for each in near)})
        for name in () if file.endswith(".py") else set(_LOADED.findall(text)):
            yield from self._loaded_paths(name, near)

    def _loaded_paths(self, name: str, near: list[str]) -> Iterator[str]:
        """A bundler's `@/x` and `~/x` start from a package's top, and TypeScript's `x.js` means `x.ts`."""
        stem = re.sub(r"^[@~]/|\.[cm]?jsx?$", "", name)
        bases = near[:1] if name.startswith(".") else [*near, *(f"{each}/src" for each in near)]
        yield from (f"{base}/{stem}{ending}" for base, ending in product(bases, _CODE))
        yield from (f"{base}/{stem}" for base in bases if stem != name or name.startswith(".") or "/" in name)
        if package := re.match(r"(@[\w.-]+/)?\w[\w.-]*", name):
            for path in (f"{folder}/node_modules/{package[0]}" for folder in near):
                is_in_repo = os.path.exists(path) and "/node_modules/" not in os.path.realpath(path)
                yield from [path] if is_in_repo or (os.path.exists(path) and may_be_tracked(path)) else ()

    def _added_folders(self, file: str, text: str) -> Iterator[str]:
        """Yield the folders that the file may add to Python's path, as in `ROOT / "tools" / "lib"`."""
        for line in _SEARCH_PATH.findall(text):
            words = re.findall(r"""["'=/]([\w./-]+)""", line)
            names = {*words, "/".join(words)}
            yield from (f"{folder}/{name}" for folder, name in product(self._folders_around(file), names))

    def _folders_around(self, file: str) -> list[str]:
        return [*takewhile(lambda each: is_within(each, self._root), path_and_parents(os.path.dirname(file)))]

    def _code_at(self, path: str) -> list[str]:
        """Return the file at `path`, or all code in the folder, since a package may compute its names."""
        if (path := os.path.normpath(path)) in self._tried or not is_within(path, self._root):
            return []
        self._tried.add(path)
        if os.path.isdir(parent := os.path.dirname(path)):
            self._watch(parent)
        if not os.path.exists(path) or not is_within(real := os.path.realpath(path), self._root):
            return []
        self._watch(os.path.dirname(real))
        files = (file for _, file in walk(self._root, real, self._watch))
        code = (file for file in files if file == real or file.endswith((*_CODE, *_NATIVE)))
        return [file for file in code if is_within(file, self._root) and os.path.isfile(file)]


def _file_names(text: str) -> Iterator[str]:
    """Yield each end of a path such as `$ROOT/lib/x.sh` or `ROOT / "x.sh"`, whose start is unknown."""
    for word in set(_WORD.findall(_JOINED.sub("/", text))):
        parts = word.split("/")[-MAX_PATH_PARTS:] if word.endswith((*_CODE, *_NATIVE)) else []
        yield from ("/".join(parts[start:]) for start in range(len(parts)))


def _python_paths(file: str, text: str, folders: set[str]) -> Iterator[str]:
    """Yield each module's top package. The standard library's names count too, since a file can take one."""
    names: set[str] = set()
    for found in _PYTHON_MODULE.finditer(text):
        if found["dots"]:
            yield os.path.join(os.path.dirname(file), *[".."] * (len(found["dots"]) - 1))
        else:
            names.update(re.findall(r"(?:^|,) *(\w+)", found["one"] or found["many"] or found["named"] or ""))
    for folder, name in product(folders, names):
        yield from (f"{folder}/{name}{ending}" for ending in ("", ".py", ".pyc", ".so"))
