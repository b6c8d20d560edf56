"""What a back end is given, and what it gives the launcher."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from orkas_host.safety.sandbox.paths import HANDLE, Sandbox, open_exactly


class StandIn(NamedTuple):
    """A private folder to show in the place of a shared one, for the many tools that ignore its variable."""

    place: str
    folder: str
    variable: str


@dataclass(frozen=True)
class Cell:
    """All that one script may reach."""

    sandbox: Sandbox
    workspace: str
    temp: str
    network: bool = False
    links: Mapping[str, str] = field(default_factory=dict)
    home: str = "/"
    """It exists for the script, however little of it is in the sandbox."""
    stand_ins: Sequence[StandIn] = ()
    listable: Sequence[str] = ()
    """Folders in which only contents are secret. Python lists a folder to import from it."""
    sockets: bool = False
    """Whether it may connect to the Unix sockets among its files, as to a database."""


@dataclass(frozen=True)
class Hiding:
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
    seccomp: bytes = b""
    screen_signals: bool = False
    hiding: Hiding | None = None


class Handles(ExitStack):
    """Descriptors that a launch needs. The launcher passes them on, and then closes them."""

    def __init__(self, streams: Sequence[int] = ()) -> None:
        super().__init__()
        self.streams = streams
        """What the script starts with, and may open again as /dev/stdout and the like."""
        self.passed: list[int] = []

    def keep(self, descriptor: int) -> int:
        self.callback(os.close, descriptor)
        self.passed.append(descriptor)
        return descriptor

    def to(self, real: str) -> int:
        return self.keep(open_exactly(real, HANDLE))


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def holds_guarded_files(self) -> bool:
        """Whether it can keep a file read-only inside a writable folder."""

    def enforced(self, sandbox: Sandbox) -> Sandbox:
        """What `sandbox` comes to under this back end."""

    def prepare(self, cell: Cell, handles: Handles) -> Launch: ...


class _Unconfined:
    """Used only with the user's consent to that one run."""

    name = "none"
    holds_guarded_files = False

    def __str__(self) -> str:
        return self.name

    def enforced(self, sandbox: Sandbox) -> Sandbox:
        return sandbox

    def prepare(self, cell: Cell, handles: Handles) -> Launch:
        return Launch({"TMPDIR": cell.temp})


UNCONFINED: Backend = _Unconfined()
