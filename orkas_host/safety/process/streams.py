"""Reading a process tree's pipes until it ends, and passing our signals on to it."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from orkas_host.base.masking import HoldBack, MaskedStream
from orkas_host.safety.process.tree import ExitStatus, ProcessTree, readable

OutputCallback = Callable[[bytes], object]
"""The callback gets empty bytes last. It may raise `BrokenPipeError` to have the pipe closed."""


def pump_output(
    tree: ProcessTree,
    seconds: float | None,
    stdout: OutputCallback | None,
    stderr: OutputCallback | None = None,
) -> bool:
    """Read the tree's pipes until it has ended. Return False if it was ended after `seconds`."""
    deadline = None if seconds is None else time.monotonic() + seconds
    offered = ((tree.process.stdout, stdout), (tree.process.stderr, stderr))
    pipes, in_time = {pipe: callback for pipe, callback in offered if pipe and callback}, True
    while True:
        remaining = None if deadline is None else deadline - time.monotonic()
        if remaining is not None and remaining <= 0:
            tree.ask_to_end()
            deadline, in_time = None, False
        elif not pipes and readable([tree.control_socket], remaining):
            return in_time
        elif pipes:
            for pipe in readable(list(pipes), remaining):
                if not _read_into(pipe, pipes[pipe]):
                    pipe.close()
                    del pipes[pipe]


def _read_into(pipe: IO[bytes], callback: OutputCallback) -> bool:
    with suppress(BrokenPipeError):
        callback(data := pipe.read(1 << 16))
        return bool(data)
    return False


def echo_until_exit(
    tree: ProcessTree,
    seconds: float | None,
    on_stderr: OutputCallback | None,
    hold_back_for: Callable[[int], HoldBack],
) -> ExitStatus | None:
    """Copy the tree's output to our streams, and our signals to the tree. Return None if it timed out."""
    stdout = _echo_to(1, hold_back_for(1), on_stderr if os.path.sameopenfile(1, 2) else None)
    stderr = _echo_to(2, hold_back_for(2), on_stderr)
    with tree, forwarding_signals(tree):
        return tree.close() if pump_output(tree, seconds, stdout, stderr) else None


def _echo_to(descriptor: int, hold_back: HoldBack, on_output: OutputCallback | None) -> OutputCallback:
    """Return a callback that copies to one of this process's streams, with secrets masked."""
    stream = MaskedStream(hold_back)

    def echo(data: bytes) -> None:
        data = stream.feed(data)
        if on_output:
            on_output(data)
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


def inherited_descriptors() -> Iterator[int]:
    """Yield the descriptors that came from our parent. Python itself opens none that is inheritable."""
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            if descriptor > 2 and os.get_inheritable(descriptor):
                yield descriptor
