"""Turning a `SandboxRequest` into a `SandboxSpec`: path rules, private folders and variables."""

import hashlib
import os
import resource
import shlex
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from orkas_host.base.atomic import delete_tree
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.base.paths import link_target
from orkas_host.safety.guard.repos import subfolders
from orkas_host.safety.permissions.grants import Grant
from orkas_host.safety.permissions.runs import RUN_VARIABLE, Run
from orkas_host.safety.process.limits import ResourceLimits
from orkas_host.safety.sandbox.guard_spec import GuardSpec
from orkas_host.safety.sandbox.paths import Access, PathRules
from orkas_host.safety.sandbox.protected import ProtectedPaths
from orkas_host.safety.sandbox.request import SandboxRequest
from orkas_host.safety.sandbox.rule_builder import RuleBuilder
from orkas_host.safety.sandbox.spec import PathDescriptors, PrivateMount, SandboxSpec, supervisors_lock
from orkas_host.safety.sandbox.temp_folders import TempFolder
from orkas_host.safety.sandbox.toolchain_scan import ToolchainScan
from orkas_host.safety.sandbox.toolchains import cache_variables, xdg_folders

DESCRIPTORS = 10_240
RESCAN_SECONDS = 60

_IN_HOME = "home"
_MOUNTED_XDG_FOLDERS = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME")


class SandboxBuilder:
    """Builds the sandboxes of one run's children. It is safe to share between threads."""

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
        self._scan = lru_cache(1)(lambda _period: ToolchainScan(folders, self._workspace, run.environment))
        self._lock = threading.Lock()

    def build(self, request: SandboxRequest, grants: Sequence[Grant] = ()) -> SandboxSpec:
        """Give a child the run's files, those of the request, and the folders that the user has granted."""
        run, temp, cache = self._run, self._prepare_temp(), self.cache_folder(request.owner)
        os.utime(ensure_private_folder(Path(cache)))
        opened = [(self._workspace, Access.WRITE), *((real, Access.READ) for real in self._attached)]
        opened += [(grant.subject, Access.WRITE if grant.writable else Access.READ) for grant in grants]
        own = [
            temp,
            cache,
            *([os.path.realpath(ensure_private_folder(request.data))] if request.data else ()),
        ]
        paths = {**request.paths, str(self._gitconfig): Access.READ, **dict.fromkeys(own, Access.WRITE)}
        if run.git_folder and os.path.realpath(run.git_folder) == run.git_folder:
            paths[run.git_folder] = Access.READ
        request = replace(request, paths=paths, toolchain=[*request.toolchain, *self._git_files])
        built = RuleBuilder(scan := self._recent_scan(), opened, request)
        self._require_readable(request.cwd, built.rules)
        variables = cache_variables(cache, run.environment)
        as_typed = [grant.origin or grant.subject for grant in grants]
        mounts = [*self._xdg_mounts(variables, as_typed, built), *self._dot_folder_mounts(cache)]
        for alias in filter(os.path.isabs, (run.environment.get("PWD", ""), *run.attachments, *as_typed)):
            built.add_alias(alias)
        built.add_alias(run.environment.get("HOME", "/"), self._home)
        guard = replace(
            GuardSpec.of(built.roots, built.opened, own, self._home),
            removable=request.removable,
            may_delete_refs=request.may_delete_refs,
            committable=[grant.subject for grant in grants if grant.writable],
        )
        variables |= {RUN_VARIABLE: run.id, "GIT_CONFIG_GLOBAL": str(self._gitconfig), **request.variables}
        return SandboxSpec(
            self._folders,
            run,
            scan.protected,
            built.rules,
            temp,
            cache,
            variables=variables,
            links=built.links,
            read_only_reasons=built.read_only_reasons,
            home=self._home,
            private_mounts=mounts,
            listable=(*request.listable, "/etc"),
            guard=guard if built.roots else None,
            lock_file=supervisors_lock(self._folders),
            limits=ResourceLimits.of(self._folders, [temp, cache]),
        )

    def protected(self) -> ProtectedPaths:
        return self._recent_scan().protected

    def cache_folder(self, owner: str) -> str:
        name = hashlib.sha256(os.fsencode(f"{self._run.agent.casefold()} {owner}")).hexdigest()[:16]
        return os.path.realpath(self._folders.script_caches / name)

    def folder_of_links(self, links: Mapping[str, Path]) -> str:
        """Return a folder with these links for a child's PATH. No child can change it."""
        name = hashlib.sha256(os.fsencode(repr(links))).hexdigest()[:16]
        with self._lock:
            folder = ensure_private_folder(ensure_private_folder(self._folder) / f"bin-{name}")
            for link in links.keys() - os.listdir(folder):
                (folder / link).symlink_to(links[link])
        return str(folder)

    def discard_temp(self) -> None:
        delete_tree(self._folder)

    def _recent_scan(self) -> ToolchainScan:
        return self._scan(time.monotonic() // RESCAN_SECONDS)

    def _require_readable(self, cwd: Path | None, rules: PathRules) -> None:
        if cwd and not (rules.access_to(str(cwd)) or cwd == self._run.workspace):
            grant = shlex.join(["orkas", "grants", "add", "--agent", self._run.agent, "--folder", str(cwd)])
            problem = f"It cannot start in {cwd}, which is outside the workspace."
            raise OrkasError("outside_sandbox", f"{problem} The user can allow that: {grant}")

    def _xdg_mounts(
        self, variables: Mapping[str, str], granted: Sequence[str], built: RuleBuilder
    ) -> Iterator[PrivateMount]:
        for variable, user_folder in xdg_folders(self._run.environment).items():
            real = os.path.realpath(user_folder)
            _link_granted(variables[variable], (user_folder, real), granted)
            if variable in _MOUNTED_XDG_FOLDERS:
                built.add_alias(user_folder, real)
                yield PrivateMount(real, variables[variable], variable)

    def _dot_folder_mounts(self, cache: str) -> Iterator[PrivateMount]:
        """Mount what `add_dot_folder` has made, unless the user has a real folder of that name."""
        if os.path.islink(f"{cache}/{_IN_HOME}") or self._home == "/":
            return
        for folder in subfolders(f"{cache}/{_IN_HOME}"):
            name = os.path.basename(folder)
            if name.startswith(".") and not os.path.lexists(target := f"{self._home}/{name}"):
                yield PrivateMount(target, folder, "")

    def _prepare_temp(self) -> str:
        from orkas_host.safety.sandbox import git_settings  # Slow to import.

        temp = self._temp_folder.prepare()
        with self._lock:
            if not self._gitconfig.exists():
                self._git_files = git_settings.write(self._gitconfig, self._run)
        return temp


def add_dot_folder(cache: str, name: str) -> None:
    """From now on, give the children that have this cache a private folder in the place of `~/NAME`."""
    with PathDescriptors() as descriptors:
        for parent, new in ((cache, _IN_HOME), (f"{cache}/{_IN_HOME}", name)):
            with suppress(FileExistsError):
                os.mkdir(new, 0o700, dir_fd=descriptors.open_for_child(parent))


def _link_granted(folder: str, user_folders: Sequence[str], granted: Sequence[str]) -> None:
    """Keep a link to each granted folder in the private `folder`, where programs now look, and no others."""
    wanted = {os.path.basename(path): path for path in granted if os.path.dirname(path) in user_folders}
    with suppress(OSError), PathDescriptors() as descriptors:
        parent = descriptors.open_for_child(str(ensure_private_folder(Path(folder))))
        for name in set(os.listdir(folder)) - wanted.keys():
            if os.path.dirname(link_target(f"{folder}/{name}") or "") in user_folders:
                os.unlink(name, dir_fd=parent)
        for name in wanted.keys() - os.listdir(folder):
            os.symlink(wanted[name], name, dir_fd=parent)


def _make_room_for_descriptors() -> None:
    """Raise the limit on open files, which is often 1,024, since each mount takes a descriptor."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < DESCRIPTORS:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(DESCRIPTORS, hard), hard))
