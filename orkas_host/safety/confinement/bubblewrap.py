"""bubblewrap: a file tree, processes and a network of the script's own."""

import os
import resource
from collections.abc import Iterator
from dataclasses import dataclass

from orkas_host.base.errors import OrkasError
from orkas_host.safety.confinement import landlock, seccomp
from orkas_host.safety.confinement.cell import Cell, Handles, Launch
from orkas_host.safety.keeper.lockdown import KEPT_CAPABILITIES
from orkas_host.safety.sandbox.paths import Access, Sandbox, is_within, lineage

MAX_MOUNTS = 2000

_TEMP = "/tmp"
_ISOLATION = ("--unshare-pid", "--as-pid-1", "--unshare-ipc", "--proc", "/proc", "--dev", "/dev")


@dataclass(frozen=True)
class Bubblewrap:
    program: str
    landlock_version: int
    """Landlock adds what mounts cannot: others' sockets stay closed even where they are in sight."""
    name = "bubblewrap"
    holds_guarded_files = True

    def __str__(self) -> str:
        is_layered = self.landlock_version >= landlock.SCOPES
        return f"bubblewrap{f', Landlock (ABI {self.landlock_version})' if is_layered else ''} and seccomp"

    def enforced(self, sandbox: Sandbox) -> Sandbox:
        return sandbox

    def prepare(self, cell: Cell, handles: Handles) -> Launch:
        shares_temp = cell.sandbox.by_rules(_TEMP) != Access.NONE
        mounts = _mounts(cell.sandbox)
        _make_room(len(mounts))
        words = [self.program, *_ISOLATION, *(() if cell.network else ["--unshare-net"]), *_capabilities()]
        if not shares_temp:
            words += ["--bind-fd", str(handles.to(cell.temp)), _TEMP]
            mounts = (
                dict.fromkeys(_tops_in_temp([*mounts, *cell.links, cell.workspace, cell.home]), Access.NONE)
                | mounts
            )
        words += _file_tree(mounts, cell, handles)
        sees_sockets = shares_temp or (cell.network and self.landlock_version < landlock.SCOPES)
        refusals = seccomp.Refusals(
            internet=False, unix_sockets=sees_sockets and self.landlock_version < landlock.UNIX_SOCKETS
        )
        return Launch(
            cell.temp if shares_temp else _TEMP,
            before_keeper=[*words, "--"],
            ruleset=self._ruleset(mounts, handles),
            seccomp=seccomp.program(refusals),
        )

    def _ruleset(self, mounts: dict[str, Access], handles: Handles) -> int | None:
        if self.landlock_version < landlock.SCOPES:
            return None
        # Any rule about files forbids moving one to another folder, unless that is allowed again.
        rights = landlock.CONNECT | landlock.MOVE if self.landlock_version >= landlock.UNIX_SOCKETS else 0
        ruleset = landlock.Ruleset(self.landlock_version, rights, handles)
        for path in (path for path, access in mounts.items() if access == Access.WRITE):
            ruleset.allow(path, landlock.MOVE)
        return ruleset.descriptor


def _mounts(sandbox: Sandbox) -> dict[str, Access]:
    present = (path for path in (*sandbox.rules, *sandbox.guarded) if os.path.lexists(path))
    wanted = {path: sandbox.access(path) for path in present if not os.path.islink(path)}
    mounts = {path: access for path, access in wanted.items() if access != sandbox.access(_above(path))}
    # A mount point cannot be renamed. Any other folder could be, and a new one put in its place.
    pins = (folder for path in mounts for folder in lineage(path) if sandbox.access(folder) == Access.WRITE)
    return dict.fromkeys(pins, Access.WRITE) | mounts


def _file_tree(mounts: dict[str, Access], cell: Cell, handles: Handles) -> Iterator[str]:
    blanks = ["/"]
    for path, access in sorted(mounts.items()):
        if access:
            yield from (
                "--bind-fd" if access == Access.WRITE else "--ro-bind-fd",
                str(handles.to(path)),
                path,
            )
        elif os.path.isdir(path):
            blanks.append(path)
            yield from ("--tmpfs", path)
        elif cell.sandbox.by_rules(_above(path)):
            yield from ("--ro-bind", os.devnull, path)
    for link, target in cell.links.items():
        is_there = _above(link) == _TEMP and os.path.lexists(f"{cell.temp}/{os.path.basename(link)}")
        if not (is_there or cell.sandbox.by_rules(link)):
            yield from ("--symlink", target, link)
    for folder in (cell.workspace, cell.home):
        if not cell.sandbox.by_rules(folder):
            yield from ("--dir", folder)
    # Or a file written there would vanish with the script, and nobody be told.
    for blank in blanks:
        yield from ("--remount-ro", blank)


def _tops_in_temp(paths: list[str]) -> set[str]:
    """The real /tmp's folders that lead to `paths`. In the private one, they must not be writable."""
    tops = {"/".join(path.split("/")[:3]) for path in paths if is_within(path, _TEMP) and path != _TEMP}
    return {top for top in tops if not os.path.islink(top)}


def _capabilities() -> Iterator[str]:
    if os.getuid() == 0:
        yield from ("--cap-drop", "ALL")
        yield from (word for name in KEPT_CAPABILITIES for word in ("--cap-add", name))


def _make_room(mounts: int) -> None:
    """Each mount takes a descriptor, and a process often starts with room for 1,024."""
    if mounts > MAX_MOUNTS:
        raise OrkasError(
            "cannot_confine",
            f"The workspace and the granted folders need {mounts:,} mounts, and the most is {MAX_MOUNTS:,}. "
            "Work in a folder that holds fewer repos, and not in the home folder.",
        )
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if mounts > soft // 4:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(4 * mounts, hard), hard))


def _above(path: str) -> str:
    return os.path.dirname(path)
