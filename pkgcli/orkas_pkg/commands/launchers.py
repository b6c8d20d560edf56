"""Write the script that starts a command. It uses `exec`, so streams, signals and status need no relay."""

import os
import shlex
from pathlib import Path

from orkas_host.packages.records import Program
from orkas_host.packages.registry import SECRETS_VARIABLE, Package, secrets_hook
from orkas_host.safety.permissions.runs import RUN_VARIABLE
from orkas_host.safety.sandbox.package_variables import download_variables


def ready_programs(package: Package) -> dict[str, Program]:
    programs = package.record.release.programs if package.record.enabled else ()
    return {program.name: program for program in programs if _is_ready(package, program)}


def launchers_of(package: Package) -> dict[str, str]:
    return {name: _script(package, program) for name, program in ready_programs(package).items()}


def file_of(package: Package, program: Program) -> Path:
    runtime = package.runtime
    if program.file is None:
        return runtime.virtualenvs[""] / "bin" / program.name
    return (runtime.built_copy or package.tree) / program.file


def _is_ready(package: Package, program: Program) -> bool:
    environment = package.record.release.environment
    if program.file is None:
        return bool(environment and program.name in environment.entry_points)
    wanted = (each for each in package.record.release.contents.declarations if each.is_essential)
    return bool(environment) or not any(each.scope in ("", program.file) for each in wanted)


def _script(package: Package, program: Program) -> str:
    runtime, file = package.runtime, file_of(package, program)
    virtualenv = runtime.virtualenv_for(program.file or "")
    needed = [file, *([virtualenv / "bin" / "python"] if virtualenv else ())]
    error_text = f"{program.name}: its installation is broken. To repair it, run: orkas doctor --repair"
    # While a process names these folders, they are not pruned.
    in_use = os.pathsep.join(str(each) for each in (package.tree, runtime.environment) if each)
    hook = _quoted(secrets_hook(package.folder))  # A confined command has its secrets already.
    lines = [
        "#!/bin/sh",
        *(f"[ -e {_quoted(path)} ] || {{ echo {_quoted(error_text)} >&2; exit 127; }}" for path in needed),
        f"export ORKAS_PACKAGE={_quoted(in_use)}",
        f'[ -z "${RUN_VARIABLE}" ] && [ "${SECRETS_VARIABLE}" != {_quoted(package.name)} ] && [ -f {hook} ] '
        f'&& exec /bin/sh {hook} "$0" "$@"',
    ]
    downloads = download_variables(runtime.environment) if runtime.environment else {}
    lines += [f"export {name}={_quoted(path)}" for name, path in downloads.items() if os.path.isdir(path)]
    if program.file is not None:
        lines.append("export PYTHONDONTWRITEBYTECODE=1")
        lines += [f'export PATH={_quoted(virtualenv / "bin")}:"$PATH"'] if virtualenv else []
    return "\n".join([*lines, f'exec {shlex.join([*program.interpreter, str(file)])} "$@"', ""])


def _quoted(text: str | Path) -> str:
    return shlex.quote(str(text))
