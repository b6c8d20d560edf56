"""Choosing the best back end, by trying each."""

import math
import os
import shutil
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from orkas_host.base.errors import OrkasError, describe
from orkas_host.base.folders import Folders, private
from orkas_host.base.settings import BACKEND, NEWEST_LANDLOCK
from orkas_host.safety.permissions.runs import USER, Run
from orkas_host.safety.process.environment import SYSTEM_PATH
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

_faults: dict[Backend, tuple[str | None, float]] = {}


@dataclass(frozen=True)
class BackendChoice:
    backend: Backend
    passed_over: dict[str, str]
    """Why each better back end is not used."""


def choose_backend(folders: Folders) -> BackendChoice:
    wanted = BACKEND.read(folders)
    passed_over = {}
    for name, backend in _candidates(NEWEST_LANDLOCK.read(folders)):
        if wanted not in ("auto", name):
            passed_over[name] = f"the setting {BACKEND.key} is {wanted}"
        elif isinstance(backend, str):
            passed_over[name] = backend
        elif fault := _fault(backend, folders):
            passed_over.setdefault(name, fault)
        else:
            return BackendChoice(backend, passed_over)
    return BackendChoice(UNCONFINED, passed_over)


def _candidates(newest_landlock: int) -> Iterator[tuple[str, Backend | str]]:
    """Best first. A text says why that one is missing."""
    if sys.platform == "darwin":
        yield Seatbelt.name, Seatbelt()
    elif sys.platform == "linux":
        version = min(landlock.kernel_version(), newest_landlock)
        program = shutil.which("bwrap", path=SYSTEM_PATH)
        yield Bubblewrap.name, Bubblewrap(program, version) if program else "it is not installed"
        if program:
            # For where WSL's mirrored networking holds the one seccomp listener that a process may have.
            yield Bubblewrap.name, Bubblewrap(program, version, supervises=False)
        yield landlock.Landlock.name, landlock.Landlock(version) if version else "this kernel has it off"


def _fault(backend: Backend, folders: Folders) -> str | None:
    """One that has failed is tried again later, so that a running service notices once it is mended."""
    fault, tried_at = _faults.get(backend, ("untried", -math.inf))
    if fault and time.monotonic() - tried_at > RETRY_SECONDS:
        fault, _ = _faults[backend] = _try(backend, folders), time.monotonic()
    return fault


def _try(backend: Backend, folders: Folders) -> str | None:
    """It makes no folder, so that it works on a full disk."""
    temp = os.path.realpath(private(folders.script_temps))
    scan = ToolchainScan(folders, temp, {})
    built = RuleBuilder(scan, [], SandboxRequest(paths={temp: Access.WRITE}))
    spec = SandboxSpec(
        folders, Run(USER, Path("/"), {}), scan.protected, built.rules, temp, links=built.links
    )
    spec = replace(spec, guard=GuardSpec([], [], "/", [], []), lock_file=supervisors_lock(folders))
    command = Command(["/bin/sh", "-c", f": >{os.devnull}"], Path("/"), {})
    try:
        try_confined(command, backend, spec)
    except OrkasError as error:
        return describe(error).rstrip(".")
    return None
