"""The one launcher, with one door per purpose. Nothing else starts a process."""

import os
import select
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Self

from orkas_host.base.errors import OrkasError, describe
from orkas_host.safety.environment import allowed

SERVICE_START_SECONDS = 60

_KEEPER = str(Path(__file__).with_name("keeper.py"))

Stream = int | IO[bytes] | None


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    folder: Path
    environment: Mapping[str, str]
    """The user's. The door decides how much of it the child gets."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Always set."""
    umask: int = -1
    """By default, this process's."""


@dataclass(frozen=True)
class Ending:
    status: int
    """128 + N after signal N."""
    left_running: bool
    """Whether the command exited and left processes, which were ended."""


class Tree:
    """A command and all its descendants. None of them outlives this object's `close`, or this process."""

    def __init__(self, process: subprocess.Popen[bytes], lifeline: socket.socket) -> None:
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


def start_script(command: Command, stdin: IO[bytes]) -> Tree:
    """A skill's script, with its output piped."""
    return _start(_restricted(command), stdin, subprocess.PIPE, subprocess.PIPE)


def run_script(command: Command, seconds: float | None) -> Ending | None:
    """A skill's script, on this process's streams. None if it was ended for taking over `seconds`."""
    return _run_attached(_restricted(command), seconds)


def run_agent(command: Command) -> int:
    """An agent or any other program of the user's, on this process's streams."""
    ending = _run_attached(command, None)
    assert ending is not None
    return ending.status


def start_ssh(command: Command, stderr: IO[bytes], *, may_prompt: bool) -> Tree:
    """The user's ssh client, as a git transport."""
    return _start(command, subprocess.PIPE, subprocess.PIPE, stderr, attached=may_prompt)


def start_service(arguments: Sequence[str], environment: Mapping[str, str]) -> str:
    """Start the service, which outlives its starter. Returns what it said before it was ready or died."""
    # The shell exits at once, which leaves the service as nobody's child.
    argv = ["/bin/sh", "-c", '"$@" &', "sh", sys.executable, "-P", "-m", *arguments]
    try:
        said = subprocess.run(
            argv,
            cwd="/",
            env=allowed(environment, "PYTHONPATH", "PYTHONUSERBASE"),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
            timeout=SERVICE_START_SECONDS,
        ).stderr
    except subprocess.TimeoutExpired:
        return f"it was not ready after {SERVICE_START_SECONDS} seconds"
    except OSError as error:
        return describe(error)
    return said.decode(errors="replace").strip().rpartition("\n")[2]


def find_program(name: str, command: Command) -> str | None:
    """The program that `name` means to a shell in the command's folder."""
    if os.sep in name:
        return shutil.which(str(command.folder / name))
    # A relative entry would let the workspace supply its own `python3`.
    entries = command.environment.get("PATH", os.defpath).split(os.pathsep)
    return shutil.which(name, path=os.pathsep.join(filter(os.path.isabs, entries)))


def _restricted(command: Command) -> Command:
    return replace(command, environment=allowed(command.environment))


def _run_attached(command: Command, seconds: float | None) -> Ending | None:
    with _start(command, None, None, None, attached=True) as tree, _forwarding(tree):
        has_ended, _, _ = select.select([tree.lifeline], [], [], seconds)
        return tree.close() if has_ended else None


@contextmanager
def _forwarding(tree: Tree) -> Iterator[None]:
    from_keyboard = (signal.SIGINT, signal.SIGQUIT)

    def forward(number: int, _frame: object) -> None:
        if not (_has_terminal() and number in from_keyboard):  # A terminal sends those to the child itself.
            tree.send_signal(number)

    before = {n: signal.signal(n, forward) for n in (*from_keyboard, signal.SIGTERM, signal.SIGHUP)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _has_terminal() -> bool:
    return any(map(os.isatty, (0, 1, 2)))


def _start(
    command: Command, stdin: Stream, stdout: Stream, stderr: Stream, *, attached: bool = False
) -> Tree:
    """An `attached` child inherits what we did: descriptors such as `<(...)`, and a terminal.

    To read from that terminal it must stay in our process group. Any other child gets its own.
    """
    name, *arguments = command.argv
    program = find_program(name, command)
    if program is None:
        cause = (
            "it is not an executable file" if os.sep in name else "it is not installed, or not on the PATH"
        )
        raise OrkasError("no_such_program", f"Cannot start {name}: {cause}.")
    group = "ours" if attached and _has_terminal() else "own"
    ours, theirs = socket.socketpair()
    try:
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", _KEEPER, str(theirs.fileno()), group, program, *arguments],
                bufsize=0,
                cwd=command.folder,
                env={**command.environment, "PWD": str(command.folder), **command.variables},
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                pass_fds=[theirs.fileno(), *(_inherited_descriptors() if attached else ())],
                start_new_session=group == "own",
                umask=command.umask,
            )
    except (OSError, ValueError) as error:
        ours.close()
        raise OrkasError("cannot_start", f"Cannot start {name}: {describe(error)}.") from error
    return Tree(process, ours)


def _inherited_descriptors() -> Iterator[int]:
    """Python opens none that is inheritable, so these came from our parent."""
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            if descriptor > 2 and os.get_inheritable(descriptor):
                yield descriptor
