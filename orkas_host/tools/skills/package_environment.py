"""Giving a script or a command its package's environment."""

import os
import shlex
import sys
from dataclasses import replace
from pathlib import Path

from orkas_host.base.paths import is_within
from orkas_host.base.project_root import MANIFEST
from orkas_host.dependencies.failures import imports_missed_in
from orkas_host.dependencies.package_names import PackageNames
from orkas_host.safety.process.spawn import Command, find_program
from orkas_host.safety.sandbox.builder import SandboxBuilder
from orkas_host.safety.sandbox.paths import Access
from orkas_host.safety.sandbox.request import SandboxRequest
from orkas_host.safety.sandbox.toolchains import around_programs
from orkas_skills.runtime import Runtime
from orkas_skills.skill import SkillSource, Tier


def virtualenv_of(runtime: Runtime | None, script: Path) -> Path | None:
    if not (runtime and runtime.virtualenvs):
        return None
    return runtime.virtualenv_for(os.path.relpath(script, os.path.realpath(runtime.tree)))


def with_runtime(request: SandboxRequest, runtime: Runtime | None, program: str) -> SandboxRequest:
    if runtime is None:
        return replace(request, interpreters=[program])
    folders = [runtime.environment, runtime.skill_environment]
    if runtime.commands:
        folders += [runtime.tree, runtime.launchers]
    paths = {str(folder): Access.READ for folder in folders if folder}
    around = [path for each in runtime.interpreters for path in around_programs(os.path.dirname(each))]
    # The package's own build has made the environment's links, so they could lead anywhere.
    is_built = any(is_within(program, str(each)) for each in folders[:2] if each)
    interpreters = [*runtime.interpreters, *(() if is_built else [program])]
    return replace(request, paths=paths | dict(request.paths), interpreters=interpreters, toolchain=around)


def with_python(
    command: Command, request: SandboxRequest, builder: SandboxBuilder
) -> tuple[Command, SandboxRequest]:
    """Put a `python` on the PATH, since skills call it and many systems have only `python3`."""
    if find_program("python", command):
        return command, request
    python = find_program("python3", command) or sys.executable
    links = builder.folder_of_links({"python": Path(python), "python3": Path(python)})
    path = command.variables.get("PATH") or command.environment.get("PATH", os.defpath)
    command = replace(command, variables={**command.variables, "PATH": os.pathsep.join([path, links])})
    paths, interpreters = {**request.paths, links: Access.READ}, [*request.interpreters, python]
    return command, replace(request, paths=paths, interpreters=interpreters)


def with_npm_prefix(command: Command, cache: str) -> Command:
    """Have a script's `npm install -g` go into its package's cache, where later calls find it."""
    prefix, given = f"{cache}/npm-global", {**command.environment, **command.variables}
    variables = {
        "npm_config_prefix": prefix,
        "PATH": os.pathsep.join([given.get("PATH", os.defpath), f"{prefix}/bin"]),
        "NODE_PATH": os.pathsep.join(filter(None, [given.get("NODE_PATH"), f"{prefix}/lib/node_modules"])),
    }
    return replace(command, variables={**command.variables, **variables})


def advice_on_imports(source: SkillSource[Tier], output: str) -> list[str]:
    """Say how to install a module that a package's command has failed to import."""
    missing = {PackageNames(()).package_for(each).requirement: None for each in imports_missed_in(output)}
    if not (source.runtime and missing):
        return []
    name, install = [*missing][-1], ["orkas", "pkg", "deps", source.label]
    if source.project:
        return [
            f"If it needs {name}, the user adds that to the `dependencies` of {source.name} in {MANIFEST}."
        ]
    add = shlex.join([*install, "--add", name])
    if not source.runtime.is_pending:
        return [f"If it needs {name}, add it: {add}"]
    return [
        f"The dependencies of {source.label} are not all installed. Next: {shlex.join(install)}",
        f"If {name} is still missing after that, add it: {add}",
    ]
