"""Letting later calls, and the user's browser, reach the ports on which a job listens."""

import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial

import anyio
from anyio.abc import SocketStream, TaskGroup
from anyio.to_thread import run_sync

from orkas_host.base.folders import Folders
from orkas_host.engine.pipeline import ignore_progress
from orkas_host.engine.tools import ApprovalQuestion, Call, Permission
from orkas_host.safety.network.port_forwarding import (
    SocketChannel,
    forward,
    listen_for_child,
    listening_ports,
)
from orkas_host.safety.permissions.approver import UserApprover
from orkas_host.safety.permissions.audit import Audit
from orkas_host.safety.permissions.runs import Run

CHECK_SECONDS = 1
MAX_PORTS = 8
FIRST_UNPRIVILEGED = 1024

MayOpen = Callable[[int], Awaitable[bool | None]]
"""The callback asks the user about a port, and returns None if they do not answer."""


class JobPorts:
    def __init__(self, peers: Callable[[], Sequence["JobPorts"]] = tuple) -> None:
        """`peers` returns the ports of the same package's running jobs."""
        self._peers = peers
        self._mirrored: set[int] = set()
        """In this job's network, these ports lead to its peers."""
        self._channel: SocketChannel | None = None
        self.pid = 0
        self._hosts: dict[int, str] = {}
        self._offered: dict[int, int] = {}
        """This maps each of the job's ports to the machine's port that stands for it."""
        self._answers: dict[int, bool | None] = {}
        self._serving: tuple[TaskGroup, MayOpen] | None = None
        self._asking = anyio.Lock()

    def attach(self, pid: int, channel: SocketChannel | None, mirrored: Sequence[int] = ()) -> None:
        """Take on a started child. Without a `channel`, it is on the machine's loopback already."""
        self.pid, self._channel = pid, channel
        self._mirrored.update(mirrored)
        if channel:
            channel.theirs.close()

    async def current(self) -> list[int]:
        if self.pid and self._channel:
            self._hosts = await run_sync(listening_ports, self.pid)
        ports = sorted(self._hosts)[:MAX_PORTS]
        if self._serving:
            for port in ports:
                self._offer(port, *self._serving)
        for peer in self._peers():
            for port in ports if peer is not self else ():
                await peer._mirror(port)
        return ports

    async def connect(self, port: int) -> SocketStream | None:
        host = self._hosts.get(port)
        return await self._channel.connect(host, port) if self._channel and host else None

    async def connect_to_peer(self, port: int) -> SocketStream | None:
        """Connect to whichever job has the port now, which changes when a server is started again."""
        peer = next((each for each in self._peers() if each is not self and port in each._hosts), None)
        return await peer.connect(port) if peer else None

    async def _mirror(self, port: int) -> None:
        """Forward a peer's port into this job, so that a browser reaches a server that started later."""
        if self._serving and self._channel and port not in (*self._mirrored, *self._hosts):
            self._mirrored.add(port)
            if (listener := await self._channel.listen(port)) and self._serving:
                self._serving[0].start_soon(forward, listener, partial(self.connect_to_peer, port))
            elif listener:
                listener.close()

    @asynccontextmanager
    async def offering(self, may_open: MayOpen) -> AsyncIterator[None]:
        """Listen on the machine's loopback for each port of the job. The first connection asks the user."""
        async with anyio.create_task_group() as tasks:
            if self._channel:
                self._serving = tasks, may_open
                tasks.start_soon(self._follow)
            try:
                yield
            finally:
                self._hosts, self._offered, self._serving = {}, {}, None
                tasks.cancel_scope.cancel()

    async def describe(self) -> list[str]:
        if not (ports := await self.current()):
            return []
        return [
            f"It listens on port {port}, where later calls for the same package reach it. The user can open "
            f"http://localhost:{self._offered.get(port, port)}, and is then asked to allow that."
            for port in ports
        ]

    async def _follow(self) -> None:
        while True:
            await anyio.sleep(CHECK_SECONDS)
            await self.current()

    def _offer(self, port: int, tasks: TaskGroup, may_open: MayOpen) -> None:
        if port not in self._offered and len(self._offered) < MAX_PORTS and (listener := _listener_for(port)):
            self._offered[port] = listener.getsockname()[1]
            tasks.start_soon(forward, listener, partial(self._connect_if_allowed, port, may_open))

    async def _connect_if_allowed(self, port: int, may_open: MayOpen) -> SocketStream | None:
        """Connect if the user agrees. One answer serves all the connections that a browser opens at once."""
        async with self._asking:
            if self._answers.get(port) is None:
                self._answers[port] = await may_open(port)
        return await self.connect(port) if self._answers[port] else None


async def ask_to_open(
    folders: Folders, run: Run, what: str, arguments: Mapping[str, object], port: int
) -> bool | None:
    """This is a `MayOpen`, once it is given `what` listens and the `arguments` that the request shows."""
    question = (
        f"A program on this machine, such as your browser, is connecting to port {port} of {what}. "
        "Its pages would run in your browser, with the network. Allow such connections while it runs?"
    )
    permission = Permission("port", question)
    call = Call(os.urandom(4).hex(), "open a port", {**arguments, "port": port}, {}, (permission,))
    approver = UserApprover(folders, replace(run, conversation=None))  # No turn waits.
    decision = await approver.ask(call, ApprovalQuestion((permission,)), ignore_progress)
    Audit(folders).record(run, call, decision, "done" if decision.allowed else "refused")
    return None if decision.by == "timeout" else decision.allowed


def _listener_for(port: int) -> socket.socket | None:
    """Listen on the job's own port number if that is free, since the job has printed its address."""
    for wanted in (port, 0) if port >= FIRST_UNPRIVILEGED else (0,):
        with suppress(OSError):
            return listen_for_child(wanted)
    return None
