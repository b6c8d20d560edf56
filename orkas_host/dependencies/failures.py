"""Read from a failed script's output which dependencies it lacks."""

import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

from orkas_host.dependencies.dependency import INTERPRETER, Dependency, parse
from orkas_host.dependencies.imports import STANDARD_MODULES, Import, third_party
from orkas_host.dependencies.inference import read_source
from orkas_host.dependencies.install_lines import install_lines

_NO_PYTHON_MODULE = re.compile(
    r"(?:No module named|Missing optional dependency|`Import|Error while finding module specification for) "
    r"'?([A-Za-z_][\w.]{0,100})"
)
_NO_NODE_MODULE = re.compile(r"Cannot find (?:module|package) '((?:@[\w.-]{1,64}/)?\w[\w.-]{0,63})['/]")
_NO_COMMAND = re.compile(r"([\w.-]{1,64}): (?:command )?not found")
_BAD_SYNTAX = re.compile(r'File "([^"\n]+)", line \d+\n(?:.*\n){1,4}SyntaxError')
_NO_NAME = re.compile(r"cannot import name '(\w+)' from '([\w.]+)'")
_REMOVED_NAME = re.compile(
    r'File "([^"\n]+)", line \d+.*\n(?:    .*\n){0,9}'
    r"(?:ImportError: cannot import name '\w+' from|AttributeError: module) '([\w.]+)'"
)


def imports_missed_in(output: str) -> Iterator[Import]:
    yield from third_party(_NO_PYTHON_MODULE.findall(output))
    yield from (Import("node", name) for name in _NO_NODE_MODULE.findall(output))


def commands_missed_in(output: str) -> list[str]:
    return _NO_COMMAND.findall(output)


def imports_outdated_in(output: str, folder: str) -> list[Import]:
    """Return the modules in which a script in `folder` has not found a name."""
    found = _REMOVED_NAME.findall(output)
    return [Import("python", module) for file, module in found if file.startswith(f"{folder}/")]


def older_releases_for(output: str) -> list[Dependency]:
    """Return the requirements that exclude the releases which are known to cause these errors."""
    table = tomllib.loads(Path(__file__).with_name("breaking_releases.toml").read_text(encoding="utf-8"))
    return [*filter(None, (parse(typed) for typed, errors in table.items() if re.search(errors, output)))]


def packages_named_in(output: str) -> list[Dependency]:
    """Return the packages in install lines, which many scripts print when an import fails."""
    return [package for line in install_lines(output) for package in line.packages]


def newer_python_for(output: str, folder: str) -> Dependency | None:
    """Return the Python that a script in `folder` seems to need, if it has failed for want of one."""
    files = [file for file in _BAD_SYNTAX.findall(output) if file.startswith(f"{folder}/")]
    lacks_module = not STANDARD_MODULES.isdisjoint(_NO_PYTHON_MODULE.findall(output))
    lacks_name = any(module.partition(".")[0] in STANDARD_MODULES for _, module in _NO_NAME.findall(output))
    lacks_unions = "unsupported operand type(s) for |: 'type'" in output
    if not (files or lacks_module or lacks_name or lacks_unions):
        return None
    is_ours_enough = not lacks_name and all(map(_compiles, files))
    minor = sys.version_info.minor + (0 if is_ours_enough else 1)
    return Dependency("python", INTERPRETER, f">=3.{minor}", is_guess=True)


def _compiles(file: str) -> bool:
    try:
        compile(read_source(file), file, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError):
        return False
    return True
