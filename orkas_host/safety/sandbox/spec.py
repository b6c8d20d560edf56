"""What a back end is given, and what it gives the launcher."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from orkas_host.base.folders import Folders, private
from orkas_host.safety.process.inherited_limits import InheritedLimits
from orkas_host.safety.process.limits import ResourceLimits
from orkas_host.safety.sandbox.backends.seccomp import SeccompRules
from orkas_host.safety.sandbox.guard_spec import GuardSpec
from orkas_host.safety.sandbox.paths import HANDLE, PathRules, open_exactly


class PrivateMount(NamedTuple):
    """A private folder to show in the place of a shared one, for the many tools that ignore its variable."""

    place: str
    folder: str
    variable: str


@dataclass(frozen=True)
class SandboxSpec:
    """All that one script may reach."""

    sandbox: PathRules
    workspace: str
    temp: str
    network: bool = False
    links: Mapping[str, str] = field(default_factory=dict)
    home: str = "/"
    """It exists for the script, however little of it is in the sandbox."""
    stand_ins: Sequence[PrivateMount] = ()
    listable: Sequence[str] = ()
    """Folders in which only contents are secret. Python lists a folder to import from it."""
    sockets: bool = False
    """Whether it may connect to the Unix sockets among its files, as to a database."""
    connectable: Sequence[str] = ()
    """Private folders in which it may connect to the Unix sockets of earlier calls' jobs."""
    overlaid: Sequence[str] = ()
    """Read-only folders in which it may write all the same. What it writes there ends with it."""
    is_lasting: bool = False
    """Whether it is a server or a job."""
    stays: bool = False
    """Whether what its command leaves running goes on."""
    socket_channel: int = 0
    """A descriptor on which its keeper gives the host sockets in its network."""
    ports: Sequence[int] = ()
    """The host listens on these in its network, to pass connections on to jobs."""
    guard: GuardSpec | None = None
    """None if it can write none of the user's folders."""
    lock_file: str = ""
    """The supervisors of all children take turns by it."""
    change_log: int = 0
    """A descriptor for the list of the paths that it changes."""
    single_files: Sequence[str] = ()
    """Writable files whose folder it lacks."""
    limits: ResourceLimits | None = None
    inherited: InheritedLimits | None = None


def supervisors_lock(folders: Folders) -> str:
    return str(private(folders.locks) / "supervisors")


@dataclass(frozen=True)
class HiddenFolders:
    """For an agent, which is otherwise unconfined."""

    folders: Sequence[str]
    shown: Sequence[tuple[str, str, bool]]
    """Each a source, where it shows, and whether it is writable."""


@dataclass(frozen=True)
class Launch:
    variables: Mapping[str, str]
    """Those that say where the cell's private folders are, as the script sees them."""
    before_keeper: Sequence[str] = ()
    before_command: Sequence[str] = ()
    ruleset: int | None = None
    refusals: SeccompRules | None = None
    guard: GuardSpec | None = None
    """For the keeper's supervisor, with the paths as the child sees them."""
    hiding: HiddenFolders | None = None


class PathDescriptors(ExitStack):
    """Descriptors that a launch needs. The launcher passes them on, and then closes them."""

    def __init__(self, streams: Sequence[int] = (), unstable: Collection[str] = ()) -> None:
        super().__init__()
        self.streams = streams
        """What the script starts with, and may open again as /dev/stdout and the like."""
        self.unstable = unstable
        """These paths are replaced more often than a start takes."""
        self.passed: list[int] = []
        self._watched: dict[str, os.stat_result] = {}

    def keep(self, descriptor: int) -> int:
        self.callback(os.close, descriptor)
        self.passed.append(descriptor)
        return descriptor

    def to(self, real: str) -> int:
        self.passed.append(descriptor := self.watch(real))
        return descriptor

    def watch(self, real: str) -> int:
        self.callback(os.close, descriptor := open_exactly(real, HANDLE))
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
        """Whether the keeper judges each of the child's writes."""

    def enforced(self, sandbox: PathRules) -> PathRules:
        """What `sandbox` comes to under this back end."""

    def prepare(self, cell: SandboxSpec, handles: PathDescriptors) -> Launch: ...


class _Unconfined:
    """Used only with the user's consent to that one run."""

    name = "none"
    supervises = False

    def __str__(self) -> str:
        return self.name

    def enforced(self, sandbox: PathRules) -> PathRules:
        return sandbox

    def prepare(self, cell: SandboxSpec, handles: PathDescriptors) -> Launch:
        return Launch({"TMPDIR": cell.temp})


UNCONFINED: Backend = _Unconfined()
