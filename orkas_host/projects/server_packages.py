"""Find the package that a connector's command fetches from a registry, as `npx` and `uvx` do."""

import os
import re
from typing import NamedTuple

from orkas_host.base.command_files import SERVER_SCRIPT_SUFFIXES
from orkas_host.dependencies.dependency import NPM, Dependency, parse

_RUNNERS = {NPM: r"bunx|bun x|npm exec|npx|pnpm dlx|pnpx|yarn dlx", "": r"pipx run|uv tool run|uvx"}
_PACKAGE_OPTIONS = {NPM: ("--package", "-p"), "": ("--from", "--spec")}
_FLAGS = r"--?(bun|isolated|native-tls|no-cache|prefer-offline|prefer-online|q|quiet|refresh|silent|y|yes|)"
_OPTIONS_WITH_VALUES = ("--env-file", "--loglevel", "--python", "--with", "-p", "-w")
_EXACT = r"@\d+\.\d+\.\d+[\w.+-]*|(\[.*\])? *==[\w.+!-]+"


class CommandPackage(NamedTuple):
    position: int
    option: str
    """This starts its word, as in `--from=`."""
    dependency: Dependency

    def command_with(self, command: tuple[str, ...], version: str) -> tuple[str, ...]:
        name = self.dependency.name + self.dependency.extras
        word = f"{self.option}{name}{'@' if self.dependency.kind == 'node' else '=='}{version}"
        return (*command[: self.position], word, *command[self.position + 1 :])


def package_to_pin(command: tuple[str, ...]) -> CommandPackage | None:
    """Return the package that the command fetches, if it leaves the version open."""
    line = " ".join(map(os.path.basename, command))
    for prefix, runner in _RUNNERS.items():
        found = re.match(rf"(env (\w+=\S* )*)?({runner}) ", line)
        if found and (at := _package_position(command, found[0].count(" "), prefix)):
            option = command[at].partition("=")[0] + "=" if command[at].startswith("-") else ""
            word = command[at].removeprefix(option)
            dependency = parse(prefix + word if prefix else word.removesuffix("@latest").replace("@", "=="))
            if dependency and not re.fullmatch(_EXACT, dependency.suffix):
                return (
                    None
                    if not prefix and word.endswith(SERVER_SCRIPT_SUFFIXES)
                    else CommandPackage(at, option, dependency)
                )
    return None


def _package_position(command: tuple[str, ...], at: int, prefix: str) -> int | None:
    """Skip the runner's options. An unknown one may name another registry, so it gives no position."""
    while at < len(command):
        option, equals, _ = (word := command[at]).partition("=")
        if word and not word.startswith("-"):
            return at
        if option in _PACKAGE_OPTIONS[prefix]:
            return at if equals else at + 1 if any(command[at + 1 : at + 2]) else None
        if not (re.fullmatch(_FLAGS, word) or option in _OPTIONS_WITH_VALUES):
            return None
        at += 2 if word in _OPTIONS_WITH_VALUES else 1
    return None
