"""Choosing the best back end, by trying each."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from orkas_host.base.errors import OrkasError, describe
from orkas_host.base.folders import Folders, private
from orkas_host.base.settings import BACKEND, NEWEST_LANDLOCK
from orkas_host.safety.confinement import landlock
from orkas_host.safety.confinement.bubblewrap import Bubblewrap
from orkas_host.safety.confinement.cell import Backend, Cell, Unconfined
from orkas_host.safety.confinement.seatbelt import Seatbelt
from orkas_host.safety.sandbox.paths import Access
from orkas_host.safety.sandbox.protected import Protected
from orkas_host.safety.sandbox.reach import OwnFiles, Reach
from orkas_host.safety.spawn import Command, try_confined

# Not the user's PATH, which may lead into a workspace that a script can write.
_SYSTEM_PATH = f"/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin:{os.path.dirname(sys.executable)}"

_working: set[Backend] = set()


@dataclass(frozen=True)
class Choice:
    backend: Backend
    passed_over: dict[str, str]
    """Why each better back end is not used."""

    @property
    def confines(self) -> bool:
        return not isinstance(self.backend, Unconfined)


def choose_backend(folders: Folders) -> Choice:
    wanted = BACKEND.read(folders)
    passed_over = {}
    for name, backend in _candidates(NEWEST_LANDLOCK.read(folders)):
        if wanted not in ("auto", name):
            passed_over[name] = f"the setting {BACKEND.key} is {wanted}"
        elif isinstance(backend, str):
            passed_over[name] = backend
        elif fault := _fault(backend, folders):
            passed_over[name] = fault
        else:
            return Choice(backend, passed_over)
    return Choice(Unconfined(), passed_over)


def _candidates(newest_landlock: int) -> Iterator[tuple[str, Backend | str]]:
    """Best first. A text says why that one is missing."""
    if sys.platform == "darwin":
        yield Seatbelt.name, Seatbelt()
    elif sys.platform == "linux":
        version = min(landlock.kernel_version(), newest_landlock)
        program = shutil.which("bwrap", path=_SYSTEM_PATH)
        yield Bubblewrap.name, Bubblewrap(program, version) if program else "it is not installed"
        yield landlock.Landlock.name, landlock.Landlock(version) if version else "this kernel has it off"


def _fault(backend: Backend, folders: Folders) -> str | None:
    """A failure is not remembered, so that a running service notices once it is mended."""
    if backend in _working:
        return None
    with tempfile.TemporaryDirectory(dir=private(folders.script_temps)) as folder:
        temp = os.path.realpath(folder)
        reach = Reach(Protected(folders, {}), temp, [], {}, OwnFiles({temp: Access.WRITE}))
        command = Command(["/bin/sh", "-c", ":"], Path(temp), {})
        try:
            try_confined(command, backend, Cell(reach.sandbox, temp, temp, links=reach.links))
        except OrkasError as error:
            return describe(error).rstrip(".")
    _working.add(backend)
    return None
