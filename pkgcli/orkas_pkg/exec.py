"""Run the caller's own program with a package's dependencies, for `pkg exec`."""

import os
from collections.abc import Sequence
from pathlib import Path

from orkas_host.base.command_forwarding import refuse_if_forwarded
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.packages.registry import Registry
from orkas_host.safety.permissions.callers import caller
from orkas_host.safety.permissions.runs import USER
from orkas_host.safety.process.spawn import Command, run_agent, run_orkas
from orkas_host.safety.sandbox.package_variables import package_variables
from orkas_host.safety.vault.keys import environment_without_passphrases


def run_in_environment(folders: Folders, name: str, argv: Sequence[str]) -> int:
    refuse_if_forwarded()
    if caller(folders) != USER:
        return run_orkas(["confined", "--any-program", "--", name, *argv])
    package = Registry(folders).get(name)
    if not package.record.enabled:
        raise OrkasError("disabled", f"{name} is disabled. Enable it: orkas pkg enable {name}")
    if (runtime := package.runtime).environment is None:
        raise OrkasError("not_built", f"{name} has no dependencies installed. See: orkas pkg deps {name}")
    variables = package_variables(runtime, runtime.virtualenv_for(""), os.environ)
    return run_agent(Command(argv, Path.cwd(), environment_without_passphrases() | variables))
