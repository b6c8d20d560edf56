"""The only module that starts processes, with one function for each kind of child."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import IO

from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.masking import HoldBack, unfinished_line, unfinished_secret
from orkas_host.base.secret_table import SecretTable, user_secret
from orkas_host.safety.network.secrets import GivenSecret
from orkas_host.safety.process.inherited_limits import InheritedLimits
from orkas_host.safety.process.inherited_variables import (
    PROXIES,
    allowed,
    helper_environment,
    pythons_libraries,
    with_indexes,
)
from orkas_host.safety.process.keeper import main as keeper
from orkas_host.safety.process.keeper_config import UNSUPERVISED, keeper_message, supervision_config
from orkas_host.safety.process.streams import (
    OutputCallback,
    echo_until_exit,
    forwarding_signals,
    has_terminal,
    inherited_descriptors,
    pump_output,
)
from orkas_host.safety.process.tree import ExitStatus, ProcessTree
from orkas_host.safety.sandbox.spec import (
    UNCONFINED,
    Backend,
    HiddenFolders,
    LaunchOptions,
    PathDescriptors,
    SandboxSpec,
)

SERVICE_START_SECONDS = 60
HELPER_SECONDS = 10
MAX_STARTS = 50
UNSTABLE_AFTER = 3
"""A file that has spoiled so many starts is given as a copy."""

_KEEPER_CODE = f"import sys; sys.path.append(sys.argv[2]); from {keeper.__name__} import main; main()"
_KEEPER = (os.path.realpath(sys.executable), "-I", "-S", "-c", _KEEPER_CODE)
_KEEPERS_ROOT = str(Path(__file__).resolve().parents[3])
_ORKAS = "import sys; sys.argv[0] = 'orkas'; from orkas_host.cli.main import main; main()"
_PKG = (sys.executable, "-P", "-m", "orkas_pkg")
_NO_SANDBOX = LaunchOptions({})
_DETACHED = ("/bin/sh", "-c", '"$@" &', "sh")  # The shell exits at once, which leaves nobody's child.

Stream = int | IO[bytes] | None
_Streams = tuple[Stream, Stream, Stream]


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    folder: Path
    environment: Mapping[str, str]
    """This is the user's environment. Each start function decides how much of it the child gets."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """The child always gets these."""
    umask: int = -1
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The child gets these like `variables`, and their values are masked in its output."""
    inherited: InheritedLimits | None = None
    """By default the child has this process's limits, and likewise its umask."""
    proxied: Sequence[GivenSecret] = ()
    """The child has stand-ins for these secrets, which its proxy replaces."""


def start_script(command: Command, backend: Backend, spec: SandboxSpec, stdin: IO[bytes]) -> ProcessTree:
    """Start a confined script, with its output piped."""
    streams = (stdin, subprocess.PIPE, subprocess.PIPE)
    return _start_confined(command, backend, spec, streams, reopenable=[stdin.fileno()])


def run_script(
    command: Command, backend: Backend, spec: SandboxSpec, seconds: float | None, on_stderr: OutputCallback
) -> ExitStatus | None:
    """Run a confined script on this process's streams. Return None if it was ended after `seconds`.

    `on_stderr` gets a copy of its stderr, unless that is a terminal, which the script must have itself.
    """
    piped = (1, 2) if command.secrets else () if os.isatty(2) else (2,)
    reopenable = [0, 1, 2, *inherited_descriptors()]
    tree = _start_confined(command, backend, spec, _own_streams(piped), reopenable=reopenable, attached=True)
    return echo_until_exit(tree, seconds, on_stderr, partial(_hold_back_for_script, command))


def _hold_back_for_script(command: Command, descriptor: int) -> HoldBack:
    """A script may see its own output, so what is held back must not depend on a secret that it lacks."""
    if not os.isatty(descriptor):
        return unfinished_line
    return SecretTable(starmap(user_secret, command.secrets.items())).unfinished_from


def run_with_secrets(command: Command) -> int:
    """Run a package's command unconfined. Its output is masked, unless it goes to the user's terminal."""
    piped = [stream for stream in (1, 2) if not os.isatty(stream)]
    tree = _start(command, _own_streams(piped), attached=True)
    exit_status = echo_until_exit(tree, None, None, lambda _descriptor: unfinished_secret)
    assert exit_status
    return exit_status.status


def start_server(command: Command, backend: Backend, spec: SandboxSpec) -> ProcessTree:
    """Start a local MCP server, with all three streams piped."""
    streams = (subprocess.PIPE, subprocess.PIPE, subprocess.PIPE)
    return _start_confined(command, backend, spec, streams, also=["PLAYWRIGHT_BROWSERS_PATH"])


def run_build(
    command: Command, backend: Backend, spec: SandboxSpec, seconds: float, on_output: Callable[[bytes], None]
) -> ExitStatus | None:
    """Run a step of a package's build, with no stdin. Return None if it was ended after `seconds`."""
    streams = (subprocess.DEVNULL, subprocess.PIPE, subprocess.STDOUT)
    with _start_confined(command, backend, spec, streams) as tree:
        return tree.close() if pump_output(tree, seconds, on_output) else None


@contextmanager
def as_stdin(data: bytes) -> Iterator[IO[bytes]]:
    """Yield a file that holds `data`, so that nobody has to feed a pipe."""
    with tempfile.TemporaryFile() as file:
        file.write(data)
        file.seek(0)
        yield file


def try_confined(
    command: Command,
    backend: Backend,
    spec: SandboxSpec,
    stdin_data: bytes = b"",
    seconds: float = HELPER_SECONDS,
) -> bytes:
    """Run a brief command of the host's own, confined. Return its output, or raise with why it failed."""
    with as_stdin(stdin_data) as stdin, start_script(command, backend, spec, stdin) as tree:
        try:
            output, stderr = tree.process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired as error:
            raise OrkasError("cannot_confine", f"it did not end in {seconds:g} seconds") from error
        if status := tree.close().status:
            raise OrkasError("cannot_confine", _last_line(stderr) or f"it exited with status {status}")
    return output


def run_helper(command: Command, stdin_data: bytes = b"", seconds: float = HELPER_SECONDS) -> bytes:
    """Run a brief program of the user's, such as `git config`. Return its output, or nothing on failure."""
    streams = (subprocess.PIPE, subprocess.PIPE, subprocess.DEVNULL)
    with suppress(OrkasError, subprocess.TimeoutExpired), _start(command, streams) as tree:
        return tree.process.communicate(stdin_data, timeout=seconds)[0] or b""
    return b""


def run_pkg(arguments: Sequence[str], environment: Mapping[str, str]) -> bytes:
    """Run `orkas-pkg`, by which alone the host changes packages, and return its output. It may prompt."""
    command = Command([*_PKG, *arguments], Path.cwd(), environment)
    with _start(command, (None, subprocess.PIPE, None), attached=True) as tree, forwarding_signals(tree):
        return tree.process.communicate()[0] or b""


def start_pkg(arguments: Sequence[str], folder: Path, environment: Mapping[str, str]) -> ProcessTree:
    """Start `orkas-pkg` for a change that the user has approved, with no stdin and its output piped."""
    command = Command([*_PKG, *arguments], folder, environment)
    return _start(command, (subprocess.DEVNULL, subprocess.PIPE, subprocess.PIPE))


def run_agent(command: Command, hiding: HiddenFolders | None = None) -> int:
    """Run an agent or any other program of the user's, on this process's streams."""
    tree = _start(command, (None, None, None), LaunchOptions({}, hiding=hiding), attached=True)
    with tree, forwarding_signals(tree):
        return tree.wait().status


def start_agent(
    command: Command, hiding: HiddenFolders | None, stdin: IO[bytes], stderr: IO[bytes]
) -> ProcessTree:
    """Start a headless agent, with its stdout piped."""
    return _start(command, (stdin, subprocess.PIPE, stderr), LaunchOptions({}, hiding=hiding))


def try_hiding(hiding: HiddenFolders) -> None:
    """Start a shell with these folders hidden, and raise with the reason if that fails."""
    command = Command(["/bin/sh", "-c", ":"], Path(os.sep), {})
    streams = (subprocess.DEVNULL, None, subprocess.PIPE)
    with _start(command, streams, LaunchOptions({}, hiding=hiding)) as tree:
        stderr = tree.process.communicate()[1]
        if tree.close().status:
            raise OrkasError("cannot_confine", _last_line(stderr).partition(": ")[2])


def start_orkas(command: Command, stdin: Stream, stdout: Stream, stderr: Stream) -> ProcessTree:
    """Start `orkas` with `command.argv` as its arguments. Its stdout is piped unless one is given."""
    argv = [sys.executable, "-P", "-c", _ORKAS, *command.argv]
    return _start(replace(command, argv=argv), (stdin, subprocess.PIPE if stdout is None else stdout, stderr))


def start_dialog(command: Command) -> ProcessTree:
    """Start the program that shows a request on the desktop, with `command.argv` as its arguments."""
    argv = [sys.executable, "-P", "-m", "orkas_host.desktop", *command.argv]
    return _start(replace(command, argv=argv), (subprocess.DEVNULL, subprocess.PIPE, subprocess.DEVNULL))


def run_dialog(command: Command, stdin_data: bytes) -> tuple[int, str]:
    """Run a program such as zenity for as long as the user takes, and return its status and output."""
    with _start(command, (subprocess.PIPE, subprocess.PIPE, subprocess.DEVNULL)) as tree:
        output = tree.process.communicate(stdin_data)[0] or b""
        return tree.close().status, output.decode(errors="replace").removesuffix("\n")


def run_orkas(arguments: Sequence[str]) -> int:
    """Run `orkas` on this process's streams."""
    return run_agent(Command([sys.executable, "-P", "-c", _ORKAS, *arguments], Path.cwd(), os.environ))


def start_ssh(command: Command, stderr: IO[bytes], *, may_prompt: bool) -> ProcessTree:
    """Start the user's ssh client, as a git transport or for a remote workspace."""
    return _start(command, (subprocess.PIPE, subprocess.PIPE, stderr), attached=may_prompt)


def stderr_tail(stderr: IO[bytes]) -> str:
    """Return the end of what a child has written to a file, on one line."""
    stderr.seek(max(stderr.seek(0, os.SEEK_END) - 600, 0))
    return " ".join(stderr.read().decode(errors="replace").split())


def open_browser(url: str, environment: Mapping[str, str]) -> None:
    """Start the user's browser, which outlives this process. Without TERM, no text browser is chosen."""
    with suppress(OSError):
        subprocess.run(
            [*_DETACHED, sys.executable, "-I", "-m", "webbrowser", "-t", url],
            env={name: value for name, value in environment.items() if name != "TERM"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )


def start_service(arguments: Sequence[str], environment: Mapping[str, str]) -> str:
    """Start the service, which outlives its starter. Return its last line before it was ready or died."""
    argv = [*_DETACHED, sys.executable, "-P", "-m", *arguments]
    try:
        stderr = subprocess.run(
            argv,
            cwd="/",
            env=helper_environment(environment, "PYTHONPATH", "PYTHONUSERBASE")
            | pythons_libraries(environment),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
            timeout=SERVICE_START_SECONDS,
        ).stderr
    except subprocess.TimeoutExpired:
        return f"it was not ready after {SERVICE_START_SECONDS} seconds"
    except OSError as error:
        return describe_error(error)
    return _last_line(stderr)


def find_program(name: str, command: Command) -> str | None:
    """Return the program that `name` means to a shell in the command's folder."""
    if os.sep in name:
        return shutil.which(str(command.folder / name))
    # A relative entry would let the workspace supply its own `python3`.
    entries = command.environment.get("PATH", os.defpath).split(os.pathsep)
    return shutil.which(name, path=os.pathsep.join(filter(os.path.isabs, entries)))


def _own_streams(piped: Sequence[int]) -> _Streams:
    if 2 in piped and os.path.sameopenfile(1, 2):  # One pipe keeps them in order.
        return None, subprocess.PIPE, subprocess.STDOUT
    return None, subprocess.PIPE if 1 in piped else None, subprocess.PIPE if 2 in piped else None


def _start_confined(
    command: Command,
    backend: Backend,
    spec: SandboxSpec,
    streams: _Streams,
    *,
    reopenable: Sequence[int] = (),
    also: Sequence[str] = (),
    attached: bool = False,
) -> ProcessTree:
    """Start a command in its sandbox, and again if one of its files is replaced or removed at that moment."""
    also = (*also, *PROXIES) if backend is UNCONFINED else also
    environment = (with_indexes if spec.egress or backend is UNCONFINED else allowed)(
        command.environment, *also
    )
    command = replace(command, environment=environment, inherited=spec.run.inherited)
    outdated = Counter[str]()
    for tries_left in reversed(range(MAX_STARTS)):
        unstable = {path for path, times in outdated.items() if times >= UNSTABLE_AFTER}
        with PathDescriptors(reopenable, unstable) as descriptors:
            try:
                options = backend.prepare(spec, descriptors)
                supervision = supervision_config(spec, options, descriptors)
            except OSError as error:
                if tries_left and isinstance(error, FileNotFoundError):
                    continue
                message = f"Cannot confine {Path(command.argv[0]).name}: {describe_error(error)}."
                raise OrkasError("cannot_confine", message) from error
            own_temp = {name: value for name, value in command.variables.items() if name == "TMPDIR"}
            variables = {**spec.variables, **command.variables, **options.variables, **own_temp}
            confined = replace(command, variables=variables)
            tree = _start(confined, streams, options, descriptors.passed, supervision, attached=attached)
            if not options.before_keeper or tree.has_started():
                return tree
            if not (tries_left and (changed := descriptors.outdated())):
                return tree
            outdated.update(changed)
            tree.close()
    raise AssertionError


def _last_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().rpartition("\n")[2]


def _start(
    command: Command,
    streams: _Streams,
    options: LaunchOptions = _NO_SANDBOX,
    descriptors: Sequence[int] = (),
    supervision: Mapping[str, object] = UNSUPERVISED,
    *,
    attached: bool = False,
) -> ProcessTree:
    """Start a keeper for the command. If `attached`, it inherits our descriptors, such as `<(...)`.

    An attached child stays in our process group, to read from our terminal. Any other gets its own.
    """
    own_group = not (attached and has_terminal())
    argv = [*options.before_command, _program_of(command), *command.argv[1:]]
    environment = {**command.environment, "PWD": str(command.folder), **command.secrets, **command.variables}
    try:
        message = keeper_message(
            argv, environment, command.folder, command.inherited, options, descriptors, supervision, own_group
        )
    except ValueError as error:
        raise _cannot_start(command, describe_error(error)) from error
    ours, theirs = socket.socketpair()
    # bubblewrap must outlive these signals, which are for the command. The keeper unblocks them.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, keeper.ENDING_SIGNALS)
    try:
        with theirs:
            # Nothing before the command is confined yet, so none of it gets its folder or its variables.
            process = subprocess.Popen(
                [*options.before_keeper, *_KEEPER, str(theirs.fileno()), _KEEPERS_ROOT],
                bufsize=0,
                cwd="/",
                env=pythons_libraries(os.environ),
                stdin=streams[0],
                stdout=streams[1],
                stderr=streams[2],
                pass_fds=[theirs.fileno(), *descriptors, *(inherited_descriptors() if attached else ())],
                start_new_session=own_group,
                umask=command.umask,
            )
    except OSError as error:
        ours.close()
        raise _cannot_start(command, describe_error(error)) from error
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    with suppress(OSError):  # If it has died, its status and its stderr say why.
        ours.sendall(message)
    return ProcessTree(process, ours)


def _program_of(command: Command) -> str:
    name = command.argv[0]
    if not command.folder.is_dir():
        raise _cannot_start(command, f"its folder {command.folder} is gone")
    if program := find_program(name, command):
        return program
    cause = "it is not an executable file" if os.sep in name else "it is not installed, or not on the PATH"
    raise _cannot_start(command, cause, "no_such_program")


def _cannot_start(command: Command, cause: str, code: str = "cannot_start") -> OrkasError:
    return OrkasError(code, f"Cannot start {command.argv[0]}: {cause}.")
