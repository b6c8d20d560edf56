"""A process tree that the launcher has started."""

import marshal
import select
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Self, TypeVar

from orkas_host.safety.process.keeper.main import INTERIM_REPORT, SIZE_BYTES

if TYPE_CHECKING:
    from subprocess import Popen

S = TypeVar("S", IO[bytes], socket.socket)


@dataclass(frozen=True)
class ExitStatus:
    status: int
    """This is 128 + N after signal N."""
    left_running: bool
    """This is true if the command left processes behind. They were ended, unless the spec keeps them."""
    refusals: Sequence[tuple[str, str]] = ()
    """Each entry is a guarded path that the command tried to change, and why it is guarded."""
    exceeded: str | None = None
    """This names the limit that the command has reached."""
    held_skills: Sequence[str] = ()
    """The guard has renamed the folders of new skills to these."""
    has_altered: bool = False
    """This is true if the supervisor saw the command change, move or delete one of the user's files."""


class ProcessTree:
    """A command and all its descendants. None of them outlives this object's `close`, or this process."""

    def __init__(self, process: "Popen[bytes]", control_socket: socket.socket) -> None:
        self.process = process
        self.control_socket = control_socket
        """This socket to the keeper turns readable once the whole tree has ended."""

    def send_signal(self, number: int) -> None:
        with suppress(OSError):
            self.control_socket.send(bytes([number]))

    def has_started(self) -> bool:
        """Wait for a keeper that announces its start. Return False if what comes before it has failed."""
        with suppress(OSError):
            return bool(self.control_socket.recv(1))
        return False

    def early_exit(self) -> ExitStatus | None:
        """Return how the command ended, if the rest of the tree goes on. The socket must be readable."""
        with suppress(OSError):
            if self.control_socket.recv(1, socket.MSG_PEEK) == INTERIM_REPORT:
                size = int.from_bytes(self.control_socket.recv(1 + SIZE_BYTES, socket.MSG_WAITALL)[1:])
                status, report = marshal.loads(self.control_socket.recv(size, socket.MSG_WAITALL))
                return ExitStatus(status, *marshal.loads(report))
        return None

    def ask_to_end(self) -> None:
        with suppress(OSError):
            self.control_socket.shutdown(socket.SHUT_WR)

    def wait(self) -> ExitStatus:
        readable([self.control_socket], None)
        return self.close()

    def close(self) -> ExitStatus:
        """End what is left, and wait for it."""
        self.ask_to_end()
        report = (False, (), None)
        with self.control_socket, self.process:
            status = self.process.wait()
            self.early_exit()
            with suppress(OSError, EOFError), self.control_socket.makefile("rb") as lines:
                report = marshal.loads(lines.read())
        return ExitStatus(status if status >= 0 else 128 - status, *report)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def readable(streams: Sequence[S], seconds: float | None) -> list[S]:
    poll = select.poll()  # `select` fails on descriptors past 1,023, which many mounts lead to.
    for stream in streams:
        poll.register(stream, select.POLLIN)
    ready = dict(poll.poll(None if seconds is None else min(seconds, 3600) * 1000))
    return [stream for stream in streams if stream.fileno() in ready]
