"""Fitting out the cell for each script of a run: its sandbox, its private folders and its variables."""

import hashlib
import os
import shutil
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from orkas_host.base.folders import Folders, private
from orkas_host.safety import git_settings
from orkas_host.safety.confinement.cell import Cell
from orkas_host.safety.grants import FOLDER, Grant
from orkas_host.safety.runs import RUN_VARIABLE, Run
from orkas_host.safety.sandbox.paths import Access
from orkas_host.safety.sandbox.protected import Protected
from orkas_host.safety.sandbox.reach import OwnFiles, Reach
from orkas_host.safety.sandbox.toolchains import cache_variables
from orkas_host.safety.sandbox.tripwire import Tripwire

KEEP_SECONDS = 7 * 24 * 3600
RESCAN_SECONDS = 60


@dataclass(frozen=True)
class Fitted:
    cell: Cell
    variables: Mapping[str, str]
    protected: Protected
    tripwire: Tripwire
    """To be sprung once the script has ended, however it ends."""


class Cells:
    """Safe to share between threads."""

    def __init__(self, folders: Folders, run: Run) -> None:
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
        cell = Cell(sandbox, self._workspace, temp, network, reach.links, home, (*own.listable, "/etc"))
        variables = {RUN_VARIABLE: run.id, "GIT_CONFIG_GLOBAL": str(self._gitconfig)}
        return Fitted(cell, variables | cache_variables(cache, run.environment), protected, tripwire)

    def _temp(self) -> str:
        with self._lock:
            if not self._gitconfig.exists():
                _sweep(private(self._folder.parent))
                private(self._folder)
                self._git_files = git_settings.write(self._gitconfig, self._run)
            os.utime(self._folder)
        return str(private(self._folder / "tmp"))

    def _cache(self, owner: str) -> str:
        name = hashlib.sha256(os.fsencode(f"{self._run.agent.casefold()} {owner}")).hexdigest()[:16]
        return os.path.realpath(private(self._folders.script_caches / name))


def _sweep(temps: Path) -> None:
    """They outlive their runs, since a script may have put its result there."""
    for old in os.scandir(temps):
        with suppress(OSError, RecursionError):
            if time.time() - old.stat().st_mtime > KEEP_SECONDS:
                shutil.rmtree(old, ignore_errors=True)
