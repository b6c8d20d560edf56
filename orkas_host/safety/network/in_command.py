"""Give the network to the child of a command, such as `orkas skill run`, which has no event loop."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial

from anyio.from_thread import start_blocking_portal

from orkas_host.base.terminal import can_ask
from orkas_host.engine.pipeline import running_call
from orkas_host.safety.network.access import HostAccess
from orkas_host.safety.network.child_network import ChildNetwork
from orkas_host.safety.network.job_ports import JobPorts, MayOpen, ask_to_open
from orkas_host.safety.network.owner import NetworkOwner
from orkas_host.safety.network.port_forwarding import SocketChannel
from orkas_host.safety.network.questions import Requester
from orkas_host.safety.permissions.approver import UserApprover
from orkas_host.safety.permissions.runs import USER
from orkas_host.safety.process.spawn import Command
from orkas_host.safety.sandbox.backends.bubblewrap import Bubblewrap
from orkas_host.safety.sandbox.spec import Backend, SandboxSpec


@contextmanager
def network_in_thread(
    access: HostAccess, command: Command, spec: SandboxSpec, backend: Backend, may_open: MayOpen | None = None
) -> Iterator[ChildNetwork]:
    """Serve the child that the block starts. With `may_open`, its ports are offered on the machine's."""
    with start_blocking_portal() as portal, ExitStack() as stack:
        if may_open and isinstance(backend, Bubblewrap):
            channel, ports = SocketChannel(), JobPorts()
            stack.callback(portal.call, channel.close)
            spec = replace(spec, socket_channel=stack.enter_context(closing(channel.theirs.dup())).fileno())
            ports.attach(os.getpid(), channel)
            stack.enter_context(portal.wrap_async_context_manager(ports.offering(may_open)))
        network = portal.call(partial(ChildNetwork, access, command, spec, backend, lambda: [os.getpid()]))
        stack.callback(portal.start_task_soon(network.serve).result)
        stack.callback(portal.call, network.close)
        yield network


def network_of_script(
    owner: NetworkOwner, command: Command, spec: SandboxSpec, backend: Backend, *, is_self_test: bool = False
) -> AbstractContextManager[ChildNetwork]:
    """Ask by requests, unless the user has started the script and has no terminal in which to answer them."""
    folders, run = spec.folders, spec.run

    async def may_open(port: int) -> bool | None:
        return run.agent == USER or await ask_to_open(
            folders, run, "a running script", {"of": owner.subject}, port
        )

    asking = replace(run, can_ask=(run.agent != USER or can_ask()) and not is_self_test)
    requester = Requester(asking, running_call.get(), UserApprover(folders, run).ask, not is_self_test)
    access = HostAccess(folders, owner, requester)
    return network_in_thread(access, command, spec, backend, may_open)
