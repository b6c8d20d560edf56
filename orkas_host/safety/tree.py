"""A process tree that the launcher has started, and waiting on one that shares our streams."""

import os
import select
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Self

if TYPE_CHECKING:
    from subprocess import Popen


@dataclass(frozen=True)
class Ending:
    status: int
    """128 + N after signal N."""
    left_running: bool
    """Whether the command exited and left processes, which were ended."""


class Tree:
    """A command and all its descendants. None of them outlives this object's `close`, or this process."""

    def __init__(self, process: "Popen[bytes]", lifeline: socket.socket) -> None:
        self.process = process
        self.lifeline = lifeline
        """Turns readable once the whole tree has ended."""

    def send_signal(self, number: int) -> None:
        with suppress(OSError):
            self.lifeline.send(bytes([number]))

    def ask_to_end(self) -> None:
        with suppress(OSError):
            self.lifeline.shutdown(socket.SHUT_WR)

    def close(self) -> Ending:
        """End what is left, and wait for it."""
        self.ask_to_end()
        left_running = False
        with self.lifeline, self.process:
            status = self.process.wait()
            with suppress(OSError):
                left_running = bool(self.lifeline.recv(1))
        return Ending(status if status >= 0 else 128 - status, left_running)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def listen(tree: Tree, seconds: float | None, hear: Callable[[bytes], None], *, echo: bool = False) -> bool:
    """Read the tree's pipe until the tree has ended. False if it had to be, after `seconds`."""
    deadline = None if seconds is None else time.monotonic() + seconds
    pipe, in_time = tree.process.stderr or tree.process.stdout, True
    while True:
        remaining = None if deadline is None else deadline - time.monotonic()
        if remaining is not None and remaining <= 0:
            tree.ask_to_end()
            deadline, in_time = None, False
        elif is_readable(pipe or tree.lifeline, remaining):
            if pipe is None:
                return in_time
            hear(data := pipe.read(1 << 16))
            if not data or (echo and not _copy_to_stderr(data)):
                pipe.close()
                pipe = None


def is_readable(stream: IO[bytes] | socket.socket, seconds: float | None) -> bool:
    poll = select.poll()  # `select` fails on descriptors past 1,023, which many mounts lead to.
    poll.register(stream, select.POLLIN)
    return bool(poll.poll(None if seconds is None else min(seconds, 3600) * 1000))


def _copy_to_stderr(data: bytes) -> bool:
    """False once its reader has gone."""
    with suppress(BrokenPipeError), open(2, "wb", closefd=False) as stderr:
        stderr.write(data)
        stderr.flush()
        return True
    return False


@contextmanager
def forwarding_signals(tree: Tree) -> Iterator[None]:
    from_keyboard = (signal.SIGINT, signal.SIGQUIT)

    def forward(number: int, _frame: object) -> None:
        if not (has_terminal() and number in from_keyboard):  # A terminal sends those to the child itself.
            tree.send_signal(number)

    before = {n: signal.signal(n, forward) for n in (*from_keyboard, signal.SIGTERM, signal.SIGHUP)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def has_terminal() -> bool:
    return any(map(os.isatty, (0, 1, 2)))
