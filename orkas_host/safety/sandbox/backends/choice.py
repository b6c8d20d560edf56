"""Choosing the best back end, by trying each."""

import math
import os
import shutil
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.base.settings import BACKEND, NEWEST_LANDLOCK
from orkas_host.safety.permissions.runs import USER, Run
from orkas_host.safety.process.inherited_variables import SYSTEM_PATH
from orkas_host.safety.process.spawn import Command, try_confined
from orkas_host.safety.sandbox.backends import landlock
from orkas_host.safety.sandbox.backends.bubblewrap import Bubblewrap
from orkas_host.safety.sandbox.backends.seatbelt import Seatbelt
from orkas_host.safety.sandbox.guard_spec import GuardSpec
from orkas_host.safety.sandbox.paths import Access
from orkas_host.safety.sandbox.request import SandboxRequest
from orkas_host.safety.sandbox.rule_builder import RuleBuilder
from orkas_host.safety.sandbox.spec import UNCONFINED, Backend, SandboxSpec, supervisors_lock
from orkas_host.safety.sandbox.toolchain_scan import ToolchainScan

RETRY_SECONDS = 60

_errors: dict[Backend, tuple[str | None, float]] = {}


@dataclass(frozen=True)
class BackendChoice:
    backend: Backend
    passed_over: dict[str, str]
    """This says why each better back end is not used."""


def choose_backend(folders: Folders) -> BackendChoice:
    wanted = BACKEND.read(folders)
    passed_over = {}
    for name, backend in _candidates(NEWEST_LANDLOCK.read(folders)):
        if wanted not in ("auto", name):
            passed_over[name] = f"the setting {BACKEND.key} is {wanted}"
        elif isinstance(backend, str):
            passed_over[name] = backend
        elif error := _recent_error(backend, folders):
            passed_over.setdefault(name, error)
        else:
            return BackendChoice(backend, passed_over)
    return BackendChoice(UNCONFINED, passed_over)


def _candidates(newest_landlock: int) -> Iterator[tuple[str, Backend | str]]:
    """Yield the back ends, best first. A text in the place of one says why it is missing."""
    if sys.platform == "darwin":
        yield Seatbelt.name, Seatbelt.of_this_mac()
    elif sys.platform == "linux":
        version = min(landlock.kernel_version(), newest_landlock)
        program = shutil.which("bwrap", path=SYSTEM_PATH)
        yield Bubblewrap.name, Bubblewrap(program, version) if program else "it is not installed"
        if program:
            # For where WSL's mirrored networking holds the one seccomp listener that a process may have.
            yield Bubblewrap.name, Bubblewrap(program, version, supervises=False)
        yield landlock.Landlock.name, landlock.Landlock(version) if version else "this kernel has it off"


def _recent_error(backend: Backend, folders: Folders) -> str | None:
    """Return why a back end fails. It is tried again later, so that a running service notices a fix."""
    error, tried_at = _errors.get(backend, ("untried", -math.inf))
    if error and time.monotonic() - tried_at > RETRY_SECONDS:
        error, _ = _errors[backend] = _try_backend(backend, folders), time.monotonic()
    return error


def _try_backend(backend: Backend, folders: Folders) -> str | None:
    """Start a shell under the back end and return any error. This must work on a full disk."""
    temp = os.path.realpath(ensure_private_folder(folders.script_temps))
    scan, run = ToolchainScan(folders, temp, {}), Run(USER, Path("/"), {})
    built = RuleBuilder(scan, [], SandboxRequest(paths={temp: Access.WRITE}))
    spec = SandboxSpec(folders, run, scan.protected, built.rules, temp, links=built.links)
    spec = replace(spec, guard=GuardSpec([], [], "/", [], []), lock_file=supervisors_lock(folders))
    command = Command(["/bin/sh", "-c", f": >{os.devnull}"], Path("/"), {})
    try:
        try_confined(command, backend, spec)
    except OrkasError as error:
        return describe_error(error).rstrip(".")
    return None
