"""The values of a confined start, which goes in a straight line.

A tool states a `SandboxRequest`, `SandboxBuilder` makes a `SandboxSpec` of it, and a `Backend` turns that
into `LaunchOptions` for the launcher, `safety/process/spawn.py`.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol

from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.safety.process.limits import ResourceLimits
from orkas_host.safety.sandbox.backends.seccomp import SeccompRules
from orkas_host.safety.sandbox.guard_spec import GuardSpec
from orkas_host.safety.sandbox.paths import PATH_ONLY, PathRules, open_without_links

if TYPE_CHECKING:  # Every command that talks to the service imports this module.
    from orkas_host.safety.permissions.runs import Run
    from orkas_host.safety.sandbox.protected import ProtectedPaths


class PrivateMount(NamedTuple):
    """A private folder to show in the place of a shared one, for the many tools that ignore its variable."""

    target: str
    source: str
    variable: str


class Egress(NamedTuple):
    """How a child reaches its proxy."""

    channel: int
    """On this descriptor, the keeper hands the child's connections to the host."""
    port: int
    local_ports: Sequence[int]
    """Where no supervisor sees each `connect`, the child gets these ports of the machine in advance."""


@dataclass(frozen=True)
class SandboxSpec:
    """All that one child process may reach."""

    folders: Folders
    run: "Run"
    protected: "ProtectedPaths"
    rules: PathRules
    temp: str
    cache: str = ""
    egress: Egress | None = None
    """This is None if the child has no network."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """The child gets these, unless its command sets them."""
    links: Mapping[str, str] = field(default_factory=dict)
    read_only_reasons: Mapping[str, str] = field(default_factory=dict)
    """This says why each of these paths inside a writable folder is read-only."""
    home: str = "/"
    """This folder exists for the child, however little of it is in the sandbox."""
    private_mounts: Sequence[PrivateMount] = ()
    listable: Sequence[str] = ()
    """The child may list these folders, as Python must to import from them, even if it cannot read them."""
    sockets: bool = False
    """This lets the child connect to the Unix sockets among its files, as to a database."""
    connectable: Sequence[str] = ()
    """In these private folders, the child may connect to the Unix sockets of earlier calls' jobs."""
    overlaid: Sequence[str] = ()
    """The child may write in these read-only folders, and its changes are dropped when it ends."""
    is_long_running: bool = False
    """This is true for a server or a job."""
    keeps_leftovers: bool = False
    """This lets the processes that the command leaves behind go on running."""
    socket_channel: int = 0
    """On this descriptor, the keeper gives the host sockets in the child's network."""
    ports: Sequence[int] = ()
    """The host listens on these in the child's network, to pass connections on to jobs."""
    guard: GuardSpec | None = None
    """This is None if the child can write none of the user's folders."""
    lock_file: str = ""
    """The supervisors of all children take turns by locking this."""
    change_log: int = 0
    """The keeper lists the paths that the child changes on this descriptor."""
    skills_record: int = 0
    """On this one it lists the new folders whose skills it has yet to check."""
    single_files: Sequence[str] = ()
    """These files are writable although their folders are not."""
    limits: ResourceLimits | None = None

    @property
    def workspace(self) -> str:
        return str(self.run.workspace)


def supervisors_lock(folders: Folders) -> str:
    return str(ensure_private_folder(folders.locks) / "supervisors")


@dataclass(frozen=True)
class HiddenFolders:
    """The folders that an external agent, which is otherwise unconfined, cannot see."""

    folders: Sequence[str]
    shown: Sequence[tuple[str, str, bool]]
    """Each entry is a source, the path at which it shows, and whether it is writable."""


@dataclass(frozen=True)
class LaunchOptions:
    """How a back end wants the launcher to start a child."""

    variables: Mapping[str, str]
    """These say where the private folders are, as the child sees them."""
    before_keeper: Sequence[str] = ()
    before_command: Sequence[str] = ()
    ruleset: int | None = None
    tcp_ruleset: int | None = None
    has_own_network: bool = False
    seccomp: SeccompRules | None = None
    guard: GuardSpec | None = None
    """The keeper's supervisor enforces this. Its paths are as the child sees them."""
    hiding: HiddenFolders | None = None


class PathDescriptors(ExitStack):
    """Descriptors that a launch needs. The launcher passes them on, and then closes them."""

    def __init__(self, streams: Sequence[int] = (), unstable: Collection[str] = ()) -> None:
        super().__init__()
        self.streams = streams
        """The child starts with these, and may open them again as /dev/stdout and the like."""
        self.unstable = unstable
        """These paths are replaced more often than a start takes."""
        self.passed: list[int] = []
        self._watched: dict[str, os.stat_result] = {}

    def keep(self, descriptor: int) -> int:
        self.callback(os.close, descriptor)
        self.passed.append(descriptor)
        return descriptor

    def open_for_child(self, real: str) -> int:
        self.passed.append(descriptor := self.watch(real))
        return descriptor

    def watch(self, real: str) -> int:
        self.callback(os.close, descriptor := open_without_links(real, PATH_ONLY))
        self._watched[real] = os.fstat(descriptor)
        return descriptor

    def outdated(self) -> list[str]:
        """Return the files that have been replaced or removed since they were opened."""
        return [path for path, was in self._watched.items() if not _is_still(path, was)]


def _is_still(path: str, was: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.lstat(path), was)
    except OSError:
        return False


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def supervises(self) -> bool:
        """Return whether the keeper judges each of the child's writes."""

    def enforced(self, rules: PathRules) -> PathRules:
        """Return the rules as this back end really enforces them."""

    def prepare(self, spec: SandboxSpec, descriptors: PathDescriptors) -> LaunchOptions: ...


class _Unconfined:
    """The back end that confines nothing. It is used only with the user's consent to that one run."""

    name = "none"
    supervises = False

    def __str__(self) -> str:
        return self.name

    def enforced(self, rules: PathRules) -> PathRules:
        return rules

    def prepare(self, spec: SandboxSpec, descriptors: PathDescriptors) -> LaunchOptions:
        return LaunchOptions({"TMPDIR": spec.temp})


UNCONFINED: Backend = _Unconfined()
