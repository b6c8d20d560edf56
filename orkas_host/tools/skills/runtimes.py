"""Giving a script or a command its package's environment."""

import os
import shlex
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from orkas_host.base.paths import is_within
from orkas_host.dependencies.failures import imports_missed_in
from orkas_host.dependencies.package_names import PackageNames
from orkas_host.safety.process.spawn import Command, find_program
from orkas_host.safety.sandbox.builder import Fitted, SandboxBuilder
from orkas_host.safety.sandbox.failure_diagnosis import CompletedCommand
from orkas_host.safety.sandbox.paths import Access
from orkas_host.safety.sandbox.reach import OwnFiles
from orkas_host.safety.sandbox.toolchains import around_programs
from orkas_skills.runtime import Runtime
from orkas_skills.skill import SkillSource, Tier


def virtualenv_of(runtime: Runtime | None, script: Path) -> Path | None:
    if not (runtime and runtime.virtualenvs):
        return None
    return runtime.virtualenv_for(os.path.relpath(script, os.path.realpath(runtime.tree)))


def with_runtime(own: OwnFiles, runtime: Runtime | None, program: str) -> OwnFiles:
    if runtime is None:
        return replace(own, interpreters=[program])
    folders = [
        runtime.environment,
        runtime.skill_environment,
        *((runtime.tree, runtime.launchers) if runtime.commands else ()),
    ]
    paths = {str(folder): Access.READ for folder in folders if folder}
    around = [path for each in runtime.interpreters for path in around_programs(os.path.dirname(each))]
    # A link in the environment is the build's word alone, and could lead anywhere.
    is_built = any(is_within(program, str(each)) for each in folders[:2] if each)
    interpreters = [*runtime.interpreters, *(() if is_built else [program])]
    return replace(own, paths=paths | dict(own.paths), interpreters=interpreters, toolchain=around)


def with_python(command: Command, own: OwnFiles, cells: SandboxBuilder) -> tuple[Command, OwnFiles]:
    """Skills say `python`, and many systems have only `python3`."""
    if find_program("python", command):
        return command, own
    python = find_program("python3", command) or sys.executable
    links = cells.folder_of_links({"python": Path(python), "python3": Path(python)})
    path = command.variables.get("PATH") or command.environment.get("PATH", os.defpath)
    command = replace(command, variables={**command.variables, "PATH": os.pathsep.join([path, links])})
    return command, replace(
        own, paths={**own.paths, links: Access.READ}, interpreters=[*own.interpreters, python]
    )


def with_own_prefix(command: Command, fitted: Fitted) -> Command:
    """A script's `npm install -g` goes into its package's cache, where later calls find it."""
    prefix, given = f"{fitted.cache}/npm-global", {**command.environment, **command.variables}
    variables = {
        "npm_config_prefix": prefix,
        "PATH": os.pathsep.join([given.get("PATH", os.defpath), f"{prefix}/bin"]),
        "NODE_PATH": os.pathsep.join(filter(None, [given.get("NODE_PATH"), f"{prefix}/lib/node_modules"])),
    }
    return replace(command, variables={**command.variables, **variables})


def advice_on_imports(shelf: SkillSource[Tier], ran: CompletedCommand) -> list[str]:
    """This is for a package's command, whose dependencies are the whole package's."""
    missing = list(dict.fromkeys(_missing(f"{ran.stdout}\n{ran.stderr}"))) if ran.status else []
    if not (shelf.runtime and missing):
        return []
    command = ["orkas", "pkg", "deps", shelf.label]
    if shelf.runtime.is_pending:
        return [
            f"If {shelf.label} does not declare {missing[-1]}, give the next command --add {missing[-1]}.",
            f"The dependencies of {shelf.label} are not all installed. Next: {shlex.join(command)}",
        ]
    return [f"If it needs {missing[-1]}, add it: {shlex.join([*command, '--add', missing[-1]])}"]


def _missing(said: str) -> Iterator[str]:
    return (PackageNames(()).package_for(each).typed for each in imports_missed_in(said))
