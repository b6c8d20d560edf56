"""Find the project's code that a script leads to, by the names in its text."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import product, takewhile

from orkas_host.base.errors import OrkasError
from orkas_host.base.paths import is_within, path_and_parents
from orkas_host.projects.files import MAX_FILE_BYTES, MAX_FILES, file_digest, walk
from orkas_host.projects.git_files import may_be_tracked
from orkas_host.safety.guard.repos import find_checkout, list_entries, read_text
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
    r"""(?:\b(?:from|import|require(?:_once|_relative)?|source)[ (]+|^[ \t]*+\. +)["'`]?([\w@#$~./-]++)""",
    re.MULTILINE,
)
_JOINED = re.compile(r"""["'] *+[/,] *+["']""")
_COMMENT = re.compile(r"^[ \t]*+(#|//|/\*(?!.*\*/)|\* ).*", re.MULTILINE)
_ALIAS = re.compile(r'"([^"*\s]+)(\*?)"\s*:\s*\[?\s*"([^"]*/[^"]*)"')
_WORD = re.compile(r"[\w@./-]++")


class ImportedCode:
    """A name counts in each folder where it could be found, since code may add any of them to its path."""

    def __init__(self, root: str, folder: str, watch: Watch) -> None:
        """The scripts run in `folder`."""
        self._root = root
        self._folder = folder
        self._watch = watch
        self._tried: set[str] = set()
        self.package_paths: set[str] = set()
        """The code that has been read looks for packages at these paths."""
        self._names_in = cache(self._read_names)
        self._aliases_in = cache(self._read_aliases)
        self._folders_around = cache(self._folders_up_from)

    def digests_from(self, scripts: Iterable[str]) -> dict[str, str]:
        """Map the scripts and each file that they lead to, by its path in the project, to its digest."""
        files = [file for script in scripts for file in self._code_at(f"{self._root}/{script}")]
        seen = {*files}
        folders = {self._folder, *(os.path.dirname(file) for file in files)}
        for file in files:
            text = "" if file.endswith(_NATIVE) else _COMMENT.sub("", read_text(file, MAX_FILE_BYTES))
            folders |= set(self._added_folders(file, text))
            found = (each for path in self._paths_in(file, text, folders) for each in self._code_at(path))
            files += (new := sorted({*found} - seen))
            seen.update(new)
            if len(seen) > MAX_FILES:
                raise OrkasError("too_large", f"Its code imports over {MAX_FILES:,} of the project's files.")
        return {os.path.relpath(file, self._root): file_digest(file) for file in sorted(seen)}

    def _paths_in(self, file: str, text: str, folders: set[str]) -> Iterator[str]:
        near = self._folders_around(os.path.dirname(file))
        yield from (f"{folder}/{name}" for name in _file_names(text) for folder in (*near, self._folder))
        if not file.endswith(_NODE):
            yield from _python_paths(file, text, {*folders, *near, *(f"{each}/src" for each in near)})
        for name in () if file.endswith(".py") else set(_LOADED.findall(text)):
            yield from self._loaded_paths(name, near)
            for folder, target in self._aliased(name, near):
                yield from self._loaded_paths(target, [folder])

    def _aliased(self, name: str, near: list[str]) -> Iterator[tuple[str, str]]:
        """Yield what a name stands for by `paths` in `tsconfig.json`, or by `imports` in `package.json`."""
        for folder in () if name.startswith(".") else near:
            for alias, star, target in self._aliases_in(folder):
                if name == alias or (star and name.startswith(alias)):
                    yield folder, target.replace("*", name.removeprefix(alias))

    def _read_aliases(self, folder: str) -> list[tuple[str, str, str]]:
        self._watch(folder)
        names = ("jsconfig.json", "package.json", "tsconfig.base.json", "tsconfig.json")
        return [alias for name in names for alias in _ALIAS.findall(read_text(f"{folder}/{name}"))]

    def _loaded_paths(self, name: str, near: list[str]) -> Iterator[str]:
        """A bundler's `@/x` and `~/x` start from a package's top, and TypeScript's `x.js` means `x.ts`."""
        stem = re.sub(r"^[@~]/|\.[cm]?jsx?$", "", name)
        bases = near[:1] if name.startswith(".") else [*near, *(f"{each}/src" for each in near)]
        yield from (f"{base}/{stem}{ending}" for base, ending in product(bases, _CODE))
        yield from (f"{base}/{stem}" for base in bases if stem != name or name.startswith(".") or "/" in name)
        if package := re.match(r"(@[\w.-]+/)?\w[\w.-]*", name):
            self.package_paths.update(paths := [f"{folder}/node_modules/{package[0]}" for folder in near])
            yield from filter(_comes_with_the_repo, filter(os.path.exists, paths))

    def _added_folders(self, file: str, text: str) -> Iterator[str]:
        """Yield the folders that the file may add to Python's path, as in `ROOT / "tools" / "lib"`."""
        for line in _SEARCH_PATH.findall(text):
            words = re.findall(r"""["'=/]([\w./-]+)""", line)
            names = {*words, "/".join(words)}
            yield from (
                f"{folder}/{name}"
                for folder, name in product(self._folders_around(os.path.dirname(file)), names)
            )

    def _folders_up_from(self, folder: str) -> list[str]:
        return [*takewhile(lambda each: is_within(each, self._root), path_and_parents(folder))]

    def _read_names(self, folder: str) -> set[str]:
        """Most names that are tried do not exist, so each folder is listed once."""
        parent, name = os.path.split(folder)
        if folder != self._root and not (
            is_within(parent, self._root) and name.lower() in self._names_in(parent)
        ):
            return set()
        self._watch(folder)
        return {entry.name.lower() for entry in list_entries(folder)}  # A Mac's disk ignores case.

    def _code_at(self, path: str) -> list[str]:
        """Return the file at `path`, or all code in the folder, since a package may compute its names."""
        if path in self._tried:
            return []
        self._tried.add(path)
        parent, name = os.path.split(path := os.path.normpath(path))
        if not (path == self._root or name.lower() in self._names_in(parent)) or not is_within(
            real := os.path.realpath(path), self._root
        ):
            return []
        self._watch(os.path.dirname(real))
        files = (file for _, file in walk(self._root, real, self._watch))
        code = (file for file in files if file == real or file.endswith((*_CODE, *_NATIVE)))
        return [file for file in code if is_within(file, self._root) and os.path.isfile(file)]


def _comes_with_the_repo(package: str) -> bool:
    """A monorepo's own packages are linked into `node_modules`, and some repos commit that."""
    is_linked = "/node_modules/" not in os.path.realpath(package)
    return is_linked or (find_checkout(package) is not None and may_be_tracked(package))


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
