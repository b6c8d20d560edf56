"""Read what a connector's command runs: the project's own scripts, or a package from a registry."""

import os
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from orkas_host.base.command_files import SERVER_SCRIPT_SUFFIXES, relative_files
from orkas_host.dependencies.dependency import NPM, Dependency, parse
from orkas_host.projects.files import is_inside
from orkas_host.projects.manifest import ConnectorEntry

_CODE = (*SERVER_SCRIPT_SUFFIXES, "package.json")
_INTERPRETER = re.compile(r"bun|node|perl|php|python[\d.]*|ruby|run|(ba|z)?sh|tsx")
_RUNNER_FILES = {
    r"bunx?|deno|node|np[mx]|pnp[mx]|tsx|yarn": (
        ".npmrc bun.lock bunfig.toml deno.json package-lock.json pnpm-lock.yaml tsconfig.json yarn.lock"
    ),
    r"bun|npm|pnpm|yarn": "package.json",
    r"hatch|pdm|poetry|uv": "pdm.lock poetry.lock pyproject.toml uv.lock uv.toml",
}
_RUNNERS = {
    NPM: re.compile(r"(bunx|npx|pnpx|(pnpm|yarn) dlx|npm exec) "),
    "": re.compile(r"(uvx|uv tool run|pipx run) "),
}
_PACKAGE_OPTIONS = {NPM: ("--package", "-p"), "": ("--from", "--spec")}
_FLAGS = re.compile(
    r"--?(bun|isolated|prefer-o(ff|n)line|q|quiet|refresh|silent|y|yes)|--(?!reg|index).*=.*|--"
)
_OPTIONS_WITH_VALUES = ("--python", "--with", "-p", "-w")
_EXACT = re.compile(r"@\d+\.\d+\.\d+[\w.+-]*|(\[.*\])? *==[\w.+!-]+")


class RunPackage(NamedTuple):
    """A runner such as `npx` fetches this package, whose version the command leaves open."""

    position: int
    option: str
    dependency: Dependency

    def command_with(self, command: tuple[str, ...], version: str) -> tuple[str, ...]:
        name = self.dependency.name + self.dependency.extras
        word = f"{self.option}{name}{'@' if self.dependency.kind == 'node' else '=='}{version}"
        return (*command[: self.position], word, *command[self.position + 1 :])


def unpinned_package(command: tuple[str, ...]) -> RunPackage | None:
    line = " ".join([*map(os.path.basename, command[:1]), *command[1:]])
    for prefix, runner in _RUNNERS.items():
        if (found := runner.match(line)) and (at := _package_position(command, found[0].count(" "), prefix)):
            option, word = (
                re.split(r"(?<==)", command[at], maxsplit=1) if command[at][0] == "-" else ("", command[at])
            )
            word = word.removesuffix("@latest")
            dependency = parse(prefix + (word if prefix else word.replace("@", "==")))
            if dependency and not _EXACT.fullmatch(dependency.suffix):
                return RunPackage(at, option, dependency)
    return None


def _package_position(command: tuple[str, ...], at: int, prefix: str) -> int | None:
    """Skip the runner's options. An unknown one may name another registry, so it gives no position."""
    while at < len(command):
        option, equals, _ = (word := command[at]).partition("=")
        if word and not word.startswith("-"):
            return at
        if option in _PACKAGE_OPTIONS[prefix]:
            return at if equals else at + 1 if any(command[at + 1 : at + 2]) else None
        if not (_FLAGS.fullmatch(word) or word in _OPTIONS_WITH_VALUES):
            return None
        at += 2 if word in _OPTIONS_WITH_VALUES else 1
    return None


def named_scripts(root: Path, entry: ConnectorEntry) -> list[str]:
    """Return the code that a server's command names in the project, whether or not it exists yet."""
    words = _words(entry)
    modules = [word.replace(".", "/") for flag, word in pairwise(words) if flag == "-m"]
    run = [word for program, word in pairwise(("sh", *words)) if _INTERPRETER.fullmatch(program)]
    code = [file for file in relative_files(words) if file.endswith(_CODE) or file in run or "/.bin/" in file]
    code += [module + ending for module in modules for ending in (".py", "/__main__.py")]
    paths = (os.path.join(folder, file) for folder in _folders(entry) for file in code)
    return [path for path in paths if is_inside(root, path) and not os.path.isdir(root / path)]


def runner_files(entry: ConnectorEntry) -> Iterator[str]:
    """Yield the files from which the command's programs take scripts, packages and registries."""
    programs = {*map(os.path.basename, _words(entry))}
    for pattern, names in _RUNNER_FILES.items():
        if any(re.fullmatch(pattern, program) for program in programs):
            yield from (os.path.join(folder, name) for folder in _folders(entry) for name in names.split())


def _words(entry: ConnectorEntry) -> tuple[str, ...]:
    line = re.sub(r"\$\{[^}]*\}/", "./", " ".join(entry.command))  # A shell's line counts too.
    words = re.split(r"""[\s;&|'"]+""", line)
    return tuple(word for word in words if word.isprintable() and 0 < len(word) < 255)


def _folders(entry: ConnectorEntry) -> list[str]:
    """Return where the command runs, and where it moves to, as `uv --directory server` does."""
    moves = ("--cwd", "--dir", "--directory", "--prefix", "--project", "-C", "cd")
    others = (os.path.join(entry.cwd, word) for flag, word in pairwise(_words(entry)) if flag in moves)
    return [entry.cwd, *others]
