"""Find the packages that a text tells its reader to install."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orkas_host.dependencies.dependency import NPM, Dependency, parse

PYTHON_INSTALLER = r"(?:python[\d.]* -m |uv )?pip3? install|uv tool install|pipx install"
NODE_INSTALLER = r"npm (?:install|i|add)|pnpm (?:install|add)|yarn (?:global )?add|bun add"

_LINE = re.compile(
    rf"\b(?:({PYTHON_INSTALLER}|uv add)|{NODE_INSTALLER})"
    r"((?: ++(?:\"[^\"\n]*+\"|'[^'\n]*+'|[^\s`#&|;()\"']++))++)"
)
_OTHER_SOURCES = re.compile(
    r"-[ifec]|--(.*index.*|find-links|editable|registry|target|prefix|python|group|dev).*"
)
_PROSE = """
    and before first for from if in instead is name necessary needed on or package package-name package_name
    packages pkg required the then to which with
"""


class InstallLine(NamedTuple):
    packages: list[Dependency]
    is_for_a_project: bool
    """This is true if the line adds to the project in its folder, and not to the machine."""


def install_lines(text: str) -> Iterator[InstallLine]:
    for match in (each for line in text.split("\n") if _could_install(line) for each in _LINE.finditer(line)):
        words = [word.strip("\"'") for word in re.findall(r"\"[^\"]*\"|'[^']*'|\S+", match[2])]
        is_global = match[1] != "uv add" if match[1] else bool({"-g", "--global"} & {*words})
        if packages := packages_in(words, is_node=not match[1]):
            yield InstallLine(packages, not is_global)


def _could_install(line: str) -> bool:
    return " install " in line or " add " in line or " i " in line


def packages_in(words: Sequence[str], *, is_node: bool) -> list[Dependency]:
    """Parse an installer's arguments. Skip those for another index: a stranger may hold the name in ours."""
    if any(map(_OTHER_SOURCES.fullmatch, words)):
        return []
    packages = []
    for word in (word for word in words if not word.startswith("-")):
        package = parse((NPM if is_node else "") + word.rstrip(".,"))
        if package is None or word in _PROSE.split():
            break
        packages.append(package)
        if word.endswith((".", ",")):
            break
    return packages
