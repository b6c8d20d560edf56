"""Staying with a process tree until it ends: reading its pipes, and passing on our signals."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from orkas_host.base.masking import MaskedStream
from orkas_host.safety.process.tree import ProcessTree, readable

Hear = Callable[[bytes], object]
"""Is given an empty piece last. It may raise `BrokenPipeError`, to have the pipe closed."""


def listen(tree: ProcessTree, seconds: float | None, stdout: Hear | None, stderr: Hear | None = None) -> bool:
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
def forwarding_signals(tree: ProcessTree) -> Iterator[None]:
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
