"""Open a child's connection, once its host and the addresses behind that are allowed."""

import errno
import socket
from collections.abc import Awaitable, Callable, Mapping
from typing import Literal, NamedTuple

from anyio.abc import ByteStream

from orkas_host.safety.network import upstream
from orkas_host.safety.network.access import HostAccess
from orkas_host.safety.network.hosts import LOCALHOST, Destination
from orkas_host.safety.network.port_forwarding import is_closed_port
from orkas_host.safety.network.upstream import UpstreamProxy

OwnPorts = Callable[[], Awaitable[Mapping[int, str]]]
"""This returns the machine's ports on which the child or its package's jobs listen, with their addresses."""

Traffic = Literal["http", "https", "other"]
"""The user's proxy is for the web. Other traffic takes it only to a name that nothing else can resolve."""

_UNREACHED = "unreached"


class Dialed(NamedTuple):
    stream: ByteStream
    forwarder: UpstreamProxy | None = None
    """The stream ends at this proxy, which takes plain requests as they are."""


class Dialer:
    def __init__(self, access: HostAccess, environment: Mapping[str, str], own_ports: OwnPorts) -> None:
        """`environment` has the user's own proxy settings."""
        self._access = access
        self._environment = environment
        self._own_ports = own_ports
        self._reached: dict[str, str] = {}
        """A client tries each address of `localhost`, and a failure at one is no news if another answers."""

    async def dial(self, destination: Destination, traffic: Traffic) -> Dialed:
        if destination.label == LOCALHOST:
            if address := (await self._own_ports()).get(destination.port):
                return Dialed(await upstream.connect([address], destination.port))
            # A script that waits for its own server to start needs no question.
            if not self._access.allows(destination) and is_closed_port(destination.port):
                raise ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused")
        await self._access.require(destination)
        try:
            dialed = await self._connect(destination, traffic)
        except OSError as error:
            if self._reached.get(str(destination), destination.host) == destination.host:
                problem = f"{destination} could not be reached: {error.strerror or error}."
                self._access.remark((_UNREACHED, str(destination)), problem)
            raise
        self._reached[str(destination)] = destination.host
        self._access.withdraw_remark((_UNREACHED, str(destination)))
        return dialed

    async def _connect(self, destination: Destination, traffic: Traffic) -> Dialed:
        scheme = "http" if traffic == "http" else "https"
        proxy = None if destination.is_local else UpstreamProxy.of(self._environment, scheme, destination)
        try:
            addresses = await self._access.checked_addresses(destination, await upstream.resolve(destination))
        except socket.gaierror:
            if proxy is None:  # Behind a company's proxy, only that can resolve a public name.
                raise
        else:
            if proxy is None or traffic == "other":
                return Dialed(await upstream.connect(addresses, destination.port))
        if traffic == "http" and proxy.takes_requests:
            return Dialed(await proxy.connect(), forwarder=proxy)
        return Dialed(await proxy.tunnel(destination))
