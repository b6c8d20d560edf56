"""Find the project's own code that a connector's command runs. Its paths need not exist yet."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise, product
from pathlib import Path

from orkas_host.base import jsonc
from orkas_host.base.command_files import SERVER_SCRIPT_SUFFIXES, relative_files
from orkas_host.base.untyped_json import dict_at
from orkas_host.projects.files import is_inside, walk
from orkas_host.projects.git_files import INSTALL_FOLDERS, local_only_paths
from orkas_host.projects.manifest import ConnectorEntry
from orkas_host.safety.guard.repos import read_text
from orkas_skills.tiers import Watch

_INTERPRETER = re.compile(r"bun|node|perl|php|python[\d.]*|ruby|run|(ba|z)?sh|tsx")
_FOLDER_OPTIONS = (
    "--cwd",
    "--dir",
    "--directory",
    "--from",
    "--prefix",
    "--project",
    "--workspace",
    "-C",
    "-w",
    "cd",
)
_WORKSPACE_OPTIONS = ("--filter", "--workspace", "-F", "-w", "workspace")
_PACKAGE_MANAGERS = frozenset({"bun", "npm", "pnpm", "yarn"})
_NODE_FILES = (
    "bun.lock bunfig.toml deno.json package-lock.json package.json pnpm-lock.yaml tsconfig.json yarn.lock"
)
_PYTHON_FILES = "pdm.lock poetry.lock pyproject.toml uv.lock uv.toml"
_RUNNER_FILES = {
    "bunx?|deno|node|np[mx]|pnp[mx]|tsx|yarn": _NODE_FILES,
    "hatch|pdm|pipx|poetry|uvx?": _PYTHON_FILES,
}
_COMPILED = {
    "cargo": (".rs", "Cargo.lock", "Cargo.toml"),
    "dotnet": (".cs", ".csproj", ".props", ".targets"),
    "go": (".go", "go.mod", "go.sum"),
    "gradlew?|mvnw?": (".gradle", ".java", ".kt", ".kts", "pom.xml"),
}


class ServerCommand:
    def __init__(self, root: Path, entry: ConnectorEntry) -> None:
        self._root = root
        self._words = _words_in(" ".join(entry.command))
        moved = (
            os.path.join(entry.cwd, word) for flag, word in pairwise(self._words) if flag in _FOLDER_OPTIONS
        )
        self._folders = self._inside([entry.cwd, *moved, *self._workspaces(entry.cwd)])

    def named_scripts(self) -> list[str]:
        """Return the files that the command itself names."""
        paths = self._in_each_folder(_scripts_in(self._words))
        return [path for path in paths if not os.path.isdir(self._root / path)]

    @cached_property
    def entry_points(self) -> list[str]:
        """Return the files and folders at which its code starts, which a package's manifest may name."""
        lines = [self._words, *self._package_scripts()]
        names = [name for words in lines for name in _scripts_in(words)]
        names += [
            f"{word}{ending}" for words in lines for word in _run_words(words) for ending in (".js", ".ts")
        ]
        modules = [word for words in lines for flag, word in pairwise(words) if flag == "-m"]
        tops = (module.partition(".")[0] for module in (*modules, *self._console_scripts()))
        names += ["".join(parts) for parts in product(("", "src/"), tops, ("", ".py"))]
        return self._in_each_folder(names)

    def other_files(self, watch: Watch) -> Iterator[str]:
        """Yield what its programs compile, or take their packages and registries from."""
        installed = [each for each in relative_files(self._words) if "node_modules/.bin/" in each]
        is_own = any(
            os.path.lexists(self._root / each)
            for each in (*self.entry_points, *self._in_each_folder(installed))
        )
        names = [*installed, *([".npmrc"] if installed else [])]
        for pattern, files in _RUNNER_FILES.items():
            names += files.split() if is_own and self._uses(pattern) else []
        yield from self._in_each_folder(names)
        if endings := tuple(
            each for pattern, some in _COMPILED.items() if self._uses(pattern) for each in some
        ):
            root = str(self._root)
            paths = (real for _, real in walk(root, root, watch, {*local_only_paths(root, watch)}))
            yield from (os.path.relpath(file, root) for file in paths if file.endswith(endings))

    def package_paths(self) -> list[str]:
        """Return where its programs may be installed in the project, or take their packages from."""
        names = [
            each for each in relative_files(self._words) if not INSTALL_FOLDERS.isdisjoint(each.split("/"))
        ]
        names += [f"node_modules/.bin/{word}" for words in self._package_scripts() for word in words]
        names += [".venv"] if self._uses(r"hatch|pdm|poetry|python[\d.]*|uv") else []
        return [
            os.path.normpath(self._root / folder / name) for folder, name in product(self._folders, names)
        ]

    def _uses(self, pattern: str) -> bool:
        return any(re.fullmatch(pattern, os.path.basename(word)) for word in self._words)

    def _package_scripts(self) -> list[tuple[str, ...]]:
        """Return the words of each script in `package.json` that the command runs, or that those run."""
        scripts = [dict_at(self._package_json(folder), "scripts") for folder in self._folders]
        lines = [self._words]
        for words in lines:
            is_run = not _PACKAGE_MANAGERS.isdisjoint(words) and "dlx" not in words
            names = (f"{stage}{word}" for stage, word in product(("", "pre", "post"), words) if is_run)
            texts = (str(each[name]) for name, each in product(names, scripts) if name in each)
            lines += [each for each in dict.fromkeys(map(_words_in, texts)) if each not in lines]
        return lines[1:]

    def _console_scripts(self) -> Iterator[str]:
        for folder in self._folders:
            text = read_text(str(self._root / folder / "pyproject.toml"))
            entries = re.findall(r"""(?m)^["']?([\w.-]+)["']? *= *["']([\w.]+):""", text)
            yield from (module for name, module in entries if name in map(os.path.basename, self._words))

    def _workspaces(self, cwd: str) -> Iterator[str]:
        """Yield the packages of a monorepo that the command selects by name."""
        names = [word for flag, word in pairwise(self._words) if flag in _WORKSPACE_OPTIONS]
        for pattern in ("*/package.json", "*/*/package.json") if names else ():
            for file in (self._root / cwd).glob(pattern):
                folder = os.path.relpath(file.parent, self._root)
                name = str(self._package_json(folder).get("name"))
                if not {name, name.rpartition("/")[2], f"./{folder}"}.isdisjoint(names):
                    yield folder

    def _package_json(self, folder: str) -> dict[str, object]:
        with suppress(ValueError):
            return dict_at(jsonc.parse(read_text(str(self._root / folder / "package.json")).lstrip("\ufeff")))
        return {}

    def _in_each_folder(self, names: Sequence[str]) -> list[str]:
        return self._inside([os.path.join(folder, name) for folder, name in product(self._folders, names)])

    def _inside(self, paths: Sequence[str]) -> list[str]:
        return [path for path in dict.fromkeys(map(os.path.normpath, paths)) if is_inside(self._root, path)]


def _words_in(line: str) -> tuple[str, ...]:
    """Split a command or a shell's line. An option's value is a word, and so is the file in `a.py:app`."""
    words = re.split(r"""[\s;&|'"=]+|(?<=\.py):""", re.sub(r"\$\{[^}]*\}(/|(?=\s|$))", "./", line))
    return tuple(word for word in words if word.isprintable() and 0 < len(word) < 255)


def _run_words(words: Sequence[str]) -> list[str]:
    """Return the words that an interpreter or a shell is given to run."""
    plain = (word for word in words if not word.startswith("-"))
    return [
        word
        for program, word in pairwise(("sh", *plain))
        if _INTERPRETER.fullmatch(os.path.basename(program))
    ]


def _scripts_in(words: tuple[str, ...]) -> list[str]:
    run, modules = (
        _run_words(words),
        (word.replace(".", "/") for flag, word in pairwise(words) if flag == "-m"),
    )
    files = [file for file in relative_files(words) if file.endswith(SERVER_SCRIPT_SUFFIXES) or file in run]
    files += [module + ending for module in modules for ending in (".py", "/__main__.py")]
    return [file for file in files if "node_modules/" not in file or file in words]
