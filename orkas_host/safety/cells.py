"""Fitting out the cell for each script of a run: its sandbox, its private folders and its variables."""

import hashlib
import os
import resource
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from orkas_host.base.atomic import sweep
from orkas_host.base.folders import Folders, private
from orkas_host.safety import git_settings
from orkas_host.safety.confinement.cell import Cell
from orkas_host.safety.grants import FOLDER, Grant
from orkas_host.safety.runs import RUN_VARIABLE, Run
from orkas_host.safety.sandbox.paths import Access
from orkas_host.safety.sandbox.protected import Protected
from orkas_host.safety.sandbox.reach import OwnFiles, Reach
from orkas_host.safety.sandbox.toolchains import cache_variables, stand_ins
from orkas_host.safety.sandbox.tripwire import Tripwire

TEMP_DAYS = 7
"""Temp files outlive their run, since a script may have put its result there."""
CACHE_DAYS = 30
DESCRIPTORS = 10_240
RESCAN_SECONDS = 60


@dataclass(frozen=True)
class Fitted:
    cell: Cell
    variables: Mapping[str, str]
    protected: Protected
    never_writable: Sequence[str]
    tripwire: Tripwire
    """To be sprung once the script has ended, however it ends."""


class Cells:
    """Safe to share between threads."""

    def __init__(self, folders: Folders, run: Run) -> None:
        _make_room_for_descriptors()
        self._folders = folders
        self._run = run
        self._workspace = str(run.workspace)
        self._folder = Path(os.path.realpath(folders.script_temps), run.id)
        self._gitconfig = self._folder / "gitconfig"
        self._git_files: list[str] = []
        self._protected = lru_cache(1)(lambda _period: Protected(folders, run.environment))
        self._lock = threading.Lock()

    def fit_out(self, owner: str, own: OwnFiles, grants: Iterable[Grant], *, network: bool) -> Fitted:
        """Scripts share a temp folder within the run, and a cache if they have one agent and one `owner`."""
        run, temp, cache = self._run, self._temp(), self._cache(owner)
        opened = [(self._workspace, Access.WRITE), *((path, Access.READ) for path in run.attachments)]
        opened += [
            (g.subject, Access.WRITE if g.writable else Access.READ) for g in grants if g.kind == FOLDER
        ]
        paths = {**own.paths, str(self._gitconfig): Access.READ, temp: Access.WRITE, cache: Access.WRITE}
        own = replace(own, paths=paths, toolchain=self._git_files)
        protected = self._protected(time.monotonic() // RESCAN_SECONDS)
        reach = Reach(protected, self._workspace, opened, run.environment, own)
        tripwire = Tripwire(reach.sandbox, reach.roots)
        sandbox = replace(reach.sandbox, guarded=tripwire.guarded)
        home = os.path.realpath(run.environment.get("HOME", "/"))
        places = stand_ins(cache, home) if home != "/" else {}
        listable = (*own.listable, "/etc")
        cell = Cell(sandbox, self._workspace, temp, network, reach.links, home, places, listable)
        variables = {RUN_VARIABLE: run.id, "GIT_CONFIG_GLOBAL": str(self._gitconfig)}
        variables |= cache_variables(cache, run.environment, reach.roots)
        return Fitted(cell, variables, protected, own.never_writable, tripwire)

    def _temp(self) -> str:
        with self._lock:
            if not self._gitconfig.exists():
                sweep(self._folder.parent, TEMP_DAYS)
                sweep(self._folders.script_caches, CACHE_DAYS)
                private(self._folder)
                self._git_files = git_settings.write(self._gitconfig, self._run)
            os.utime(self._folder)
        return str(private(self._folder / "tmp"))

    def _cache(self, owner: str) -> str:
        name = hashlib.sha256(os.fsencode(f"{self._run.agent.casefold()} {owner}")).hexdigest()[:16]
        os.utime(cache := private(self._folders.script_caches / name))
        return os.path.realpath(cache)


def _make_room_for_descriptors() -> None:
    """Each mount and each guarded file takes one, and a process often starts with room for 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < DESCRIPTORS:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(DESCRIPTORS, hard), hard))
