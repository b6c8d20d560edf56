"""Fitting out the cell for each script of a run: its sandbox, its private folders and its variables."""

import hashlib
import os
import resource
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from orkas_host.base.atomic import delete
from orkas_host.base.folders import Folders, private
from orkas_host.base.paths import target_of
from orkas_host.safety.guard.repos import subfolders
from orkas_host.safety.permissions.grants import Grant
from orkas_host.safety.permissions.runs import RUN_VARIABLE, Run
from orkas_host.safety.process.limits import ResourceLimits
from orkas_host.safety.sandbox import git_settings
from orkas_host.safety.sandbox.guard_spec import GuardSpec
from orkas_host.safety.sandbox.paths import Access
from orkas_host.safety.sandbox.protected import ProtectedPaths
from orkas_host.safety.sandbox.reach import OwnFiles, Reach
from orkas_host.safety.sandbox.spec import PathDescriptors, PrivateMount, SandboxSpec, supervisors_lock
from orkas_host.safety.sandbox.surroundings import Surroundings
from orkas_host.safety.sandbox.temp_folders import TempFolder
from orkas_host.safety.sandbox.toolchains import cache_variables, xdg_folders

DESCRIPTORS = 10_240
RESCAN_SECONDS = 60

_IN_HOME = "home"
_WITH_STAND_INS = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME")


@dataclass(frozen=True)
class Fitted:
    cell: SandboxSpec
    variables: Mapping[str, str]
    protected: ProtectedPaths
    frozen: Mapping[str, str]
    folders: Folders
    run: Run
    cache: str = ""

    def add_tools_folder(self, name: str) -> None:
        """From now on, the package's scripts have a private folder in the place of `~/NAME`."""
        with PathDescriptors() as handles:
            for parent, new in ((self.cache, _IN_HOME), (f"{self.cache}/{_IN_HOME}", name)):
                with suppress(FileExistsError):
                    os.mkdir(new, 0o700, dir_fd=handles.to(parent))

    def with_guard(self, **changes: Any) -> "Fitted":
        """Return a copy with these fields of its `GuardSpec` changed."""
        guard = self.cell.guard and replace(self.cell.guard, **changes)
        return replace(self, cell=replace(self.cell, guard=guard))


class SandboxBuilder:
    """Safe to share between threads."""

    def __init__(self, folders: Folders, run: Run) -> None:
        _make_room_for_descriptors()
        self._folders = folders
        self._run = run
        self._workspace = str(run.workspace)
        self._attached = [*map(os.path.realpath, run.attachments)]
        home = run.environment.get("HOME", "")
        self._home = os.path.realpath(home) if os.path.isdir(home) else "/"
        self._temp_folder = TempFolder(folders, run)
        self._folder = self._temp_folder.path
        self._gitconfig = self._folder / f"gitconfig-{os.urandom(4).hex()}"
        self._git_files: list[str] = []
        self._around = lru_cache(1)(lambda _period: Surroundings(folders, self._workspace, run.environment))
        self._lock = threading.Lock()

    def surroundings(self) -> Surroundings:
        return self._around(time.monotonic() // RESCAN_SECONDS)

    def fit_out(
        self,
        owner: str,
        own: OwnFiles,
        granted: Sequence[Grant],
        *,
        network: bool,
    ) -> Fitted:
        """A run or an actor has one temp folder, and an agent has a cache for each `owner`."""
        run, temp, cache = self._run, self._temp(), self._cache(owner)
        opened = [(self._workspace, Access.WRITE), *((real, Access.READ) for real in self._attached)]
        opened += [(grant.subject, Access.WRITE if grant.writable else Access.READ) for grant in granted]
        paths = {**own.paths, str(self._gitconfig): Access.READ, temp: Access.WRITE, cache: Access.WRITE}
        if run.git_folder and os.path.realpath(run.git_folder) == run.git_folder:
            paths[run.git_folder] = Access.READ
        own = replace(own, paths=paths, toolchain=[*own.toolchain, *self._git_files])
        reach = Reach(around := self.surroundings(), opened, own)
        variables = cache_variables(cache, run.environment)
        as_typed = [grant.origin or grant.subject for grant in granted]
        stand_ins = [*self._stand_ins(variables, as_typed, reach), *self._tools_folders(cache)]
        for alias in filter(os.path.isabs, (run.environment.get("PWD", ""), *run.attachments, *as_typed)):
            reach.add_alias(alias)
        reach.add_alias(run.environment.get("HOME", "/"), self._home)
        guard = GuardSpec.of(reach.roots, reach.opened, [temp, cache], self._home)
        cell = SandboxSpec(
            reach.sandbox,
            self._workspace,
            temp,
            network,
            reach.links,
            self._home,
            stand_ins,
            listable=(*own.listable, "/etc"),
            guard=replace(guard, committable=[each.subject for each in granted if each.writable])
            if reach.roots
            else None,
            lock_file=supervisors_lock(self._folders),
            limits=ResourceLimits.of(self._folders, [temp, cache]),
            inherited=run.inherited,
        )
        variables |= {RUN_VARIABLE: run.id, "GIT_CONFIG_GLOBAL": str(self._gitconfig)}
        return Fitted(cell, variables, around.protected, reach.frozen, self._folders, run, cache)

    def folder_of_links(self, links: Mapping[str, Path]) -> str:
        """One for a PATH, which scripts cannot change."""
        name = hashlib.sha256(os.fsencode(repr(links))).hexdigest()[:16]
        with self._lock:
            folder = private(private(self._folder) / f"bin-{name}")
            for link in links.keys() - os.listdir(folder):
                (folder / link).symlink_to(links[link])
        return str(folder)

    def discard_temp(self) -> None:
        delete(self._folder)

    def _stand_ins(
        self, variables: Mapping[str, str], granted: Sequence[str], reach: Reach
    ) -> list[PrivateMount]:
        stand_ins = []
        for variable, users in xdg_folders(self._run.environment).items():
            place = os.path.realpath(users)
            _link_granted(variables[variable], (users, place), granted)
            if variable in _WITH_STAND_INS:
                reach.add_alias(users, place)
                stand_ins.append(PrivateMount(place, variables[variable], variable))
        return stand_ins

    def _tools_folders(self, cache: str) -> list[PrivateMount]:
        """A real folder of that name, which the user may have granted, comes first."""
        places = {
            f"{self._home}/{os.path.basename(each)}": each for each in subfolders(f"{cache}/{_IN_HOME}")
        }
        is_safe = not os.path.islink(f"{cache}/{_IN_HOME}") and self._home != "/"
        return [
            PrivateMount(place, folder, "")
            for place, folder in places.items()
            if is_safe and os.path.basename(place).startswith(".") and not os.path.lexists(place)
        ]

    def _temp(self) -> str:
        temp = self._temp_folder.prepare()
        with self._lock:
            if not self._gitconfig.exists():
                self._git_files = git_settings.write(self._gitconfig, self._run)
        return temp

    def _cache(self, owner: str) -> str:
        name = hashlib.sha256(os.fsencode(f"{self._run.agent.casefold()} {owner}")).hexdigest()[:16]
        os.utime(cache := private(self._folders.script_caches / name))
        return os.path.realpath(cache)


def _link_granted(folder: str, users: Sequence[str], granted: Sequence[str]) -> None:
    """A program's granted folder must be in the private `folder`, where it now looks, and no revoked one."""
    wanted = {os.path.basename(path): path for path in granted if os.path.dirname(path) in users}
    with suppress(OSError), PathDescriptors() as handles:
        parent = handles.to(str(private(Path(folder))))
        for name in set(os.listdir(folder)) - wanted.keys():
            if os.path.dirname(target_of(f"{folder}/{name}") or "") in users:
                os.unlink(name, dir_fd=parent)
        for name in wanted.keys() - os.listdir(folder):
            os.symlink(wanted[name], name, dir_fd=parent)


def _make_room_for_descriptors() -> None:
    """Each mount takes one, and a process often starts with room for 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < DESCRIPTORS:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(DESCRIPTORS, hard), hard))
