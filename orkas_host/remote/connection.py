"""The one ssh connection of a conversation, which is made again after it has dropped."""

import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import anyio
from anyio.abc import TaskGroup, TaskStatus
from anyio.to_thread import run_sync

from orkas_host import __version__
from orkas_host.base.errors import OrkasError
from orkas_host.base.text import escape_controls
from orkas_host.remote.address import RemoteAddress
from orkas_host.remote.peer import GREETING, PROTOCOL, Handler, Peer
from orkas_host.safety.process.spawn import Command, start_ssh, stderr_tail
from orkas_host.safety.process.tree import ProcessTree

# A login shell has the PATH that the user knows there. pipx and uv install into ~/.local/bin.
_START = """exec "$SHELL" -lc 'exec env PATH="$PATH:$HOME/.local/bin" orkas-remote'"""
_OPTIONS = (
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "ConnectTimeout=30",
    "ControlMaster=no",
    "RemoteCommand=none",
)
_NOT_FOUND, _SSH_FAILED = 127, 255


class RemoteConnection:
    def __init__(self, url: str, tasks: TaskGroup, describe: Callable[[Exception], str]) -> None:
        self.url = url
        self.address = RemoteAddress.parse(url)
        self.handlers: dict[str, Handler] = {}
        """Each answers what the far side asks for one call, by that call's key."""
        self.masked_values: set[str] = set()
        """The far side has masked these, on this connection or an earlier one."""
        self._tasks = tasks
        self._describe = describe
        self._peer: Peer | None = None
        self._lock = anyio.Lock()

    async def peer(self, environment: Mapping[str, str]) -> Peer:
        async with self._lock:
            if self._peer is None or self._peer.is_closed:
                if isinstance(started := await self._tasks.start(self._serve, environment), Exception):
                    raise started
                self._peer = started
            return self._peer

    def close(self) -> None:
        if self._peer:
            self._peer.close()

    async def _serve(self, environment: Mapping[str, str], task_status: TaskStatus[Peer | Exception]) -> None:
        options = (word for option in _OPTIONS for word in ("-o", option))
        argv = ["ssh", "-a", "-x", "-C", "-T", *options, *self.address.ssh_arguments, _START]
        with ExitStack() as stack:
            stderr = stack.enter_context(tempfile.TemporaryFile())
            try:
                tree = stack.enter_context(
                    start_ssh(Command(argv, Path("/"), environment), stderr, may_prompt=False)
                )
                assert tree.process.stdout
                assert tree.process.stdin
                peer = Peer(
                    tree.process.stdout.fileno(), tree.process.stdin.fileno(), self._handle, self._describe
                )
                stack.callback(peer.close)
                await self._greet(peer, tree, stderr)
            except OrkasError as error:
                task_status.started(error)
                return
            task_status.started(peer)
            await peer.serve()

    async def _greet(self, peer: Peer, tree: ProcessTree, stderr: IO[bytes]) -> None:
        async for line in peer.lines:
            if GREETING in line:
                protocol, _, version = line.rpartition(GREETING)[2].decode(errors="replace").partition(" ")
                if protocol != str(PROTOCOL):
                    raise self._install_error(
                        f"has orkas-host {escape_controls(version)}, which does not fit"
                    )
                return
        with anyio.move_on_after(5):
            await anyio.wait_readable(tree.control_socket)
        tree.ask_to_end()
        if (status := await run_sync(tree.process.wait)) == _NOT_FOUND:
            raise self._install_error("has no orkas-remote on the PATH of a login shell, or in ~/.local/bin")
        cause = escape_controls(stderr_tail(stderr)) or "It did not answer."
        advice = (
            " ssh must log in without a prompt, as with a key in your ssh agent."
            if status == _SSH_FAILED
            else ""
        )
        raise OrkasError("remote_failed", f"Cannot connect to {self.address.machine}. {cause}{advice}")

    def _install_error(self, problem: str) -> OrkasError:
        advice = f"Install orkas-host {__version__} there: in a clone of it, run `pipx install --force .`"
        return OrkasError("remote_not_installed", f"{self.address.machine} {problem}. {advice}")

    async def _handle(self, method: str, parameters: dict[str, Any]) -> object:
        return await self.handlers[parameters.pop("call")](method, parameters)
