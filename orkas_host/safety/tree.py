"""A process tree that the launcher has started, and waiting on one that shares our streams."""

import os
import select
import signal
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Self, TypeVar

from orkas_host.base.masking import MaskedStream

if TYPE_CHECKING:
    from subprocess import Popen

S = TypeVar("S", IO[bytes], socket.socket)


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

    def wait(self) -> Ending:
        readable([self.lifeline], None)
        return self.close()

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


Hear = Callable[[bytes], object]
"""Is given an empty piece last. It may raise `BrokenPipeError`, to have the pipe closed."""


def listen(tree: Tree, seconds: float | None, stdout: Hear | None, stderr: Hear | None = None) -> bool:
    """Read the tree's pipes until the tree has ended. False if it had to be, after `seconds`."""
    deadline = None if seconds is None else time.monotonic() + seconds
    offered = ((tree.process.stdout, stdout), (tree.process.stderr, stderr))
    pipes, in_time = {pipe: hear for pipe, hear in offered if pipe and hear}, True
    while True:
        remaining = None if deadline is None else deadline - time.monotonic()
        if remaining is not None and remaining <= 0:
            tree.ask_to_end()
            deadline, in_time = None, False
        elif not pipes and readable([tree.lifeline], remaining):
            return in_time
        elif pipes:
            for pipe in readable(list(pipes), remaining):
                if not _passes_on(pipe, pipes[pipe]):
                    pipe.close()
                    del pipes[pipe]


def _passes_on(pipe: IO[bytes], hear: Hear) -> bool:
    with suppress(BrokenPipeError):
        hear(data := pipe.read(1 << 16))
        return bool(data)
    return False


def readable(streams: Sequence[S], seconds: float | None) -> list[S]:
    poll = select.poll()  # `select` fails on descriptors past 1,023, which many mounts lead to.
    for stream in streams:
        poll.register(stream, select.POLLIN)
    ready = dict(poll.poll(None if seconds is None else min(seconds, 3600) * 1000))
    return [stream for stream in streams if stream.fileno() in ready]


def echo_to(descriptor: int, overhear: Hear | None = None) -> Hear:
    """Copies to one of this process's streams, with secrets masked."""
    stream = MaskedStream()

    def echo(data: bytes) -> None:
        data = stream.feed(data)
        if overhear:
            overhear(data)
        with open(descriptor, "wb", closefd=False) as output:
            output.write(data)

    return echo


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
