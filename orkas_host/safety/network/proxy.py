"""The egress proxy. It serves clients that use it as an HTTP proxy, and those that connect by themselves."""

import errno
import socket
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from http import HTTPStatus
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import h11
from anyio.abc import ByteStream
from anyio.streams.buffered import BufferedByteStream
from anyio.streams.tls import TLSStream

from orkas_host.safety.network import fake_dns, upstream
from orkas_host.safety.network.access import HostAccess, HostRefusedError
from orkas_host.safety.network.hosts import DEFAULT_PORTS, LOCALHOST, Destination, parse_destination
from orkas_host.safety.network.http_relay import HttpPeer, exchange, next_request, without
from orkas_host.safety.network.port_forwarding import is_closed_port, relay
from orkas_host.safety.network.upstream import UpstreamProxy

if TYPE_CHECKING:  # It loads the code for certificates, which only a child with secrets needs.
    from orkas_host.safety.network.interception import Interceptor

OwnPorts = Callable[[], Awaitable[Mapping[int, str]]]
"""This returns the machine's ports on which the child or its package's jobs listen, with their addresses."""
Report = Callable[[int], Awaitable[None]]
"""This tells a client's `connect` its outcome: an errno, or 0."""

_HTTPS_PORT = DEFAULT_PORTS["https"]


class EgressProxy:
    def __init__(
        self,
        access: HostAccess,
        environment: Mapping[str, str],
        interceptor: "Interceptor | None",
        own: OwnPorts,
    ) -> None:
        """`environment` has the user's own proxy settings."""
        self.uploads: set[ByteStream] = set()
        """These clients may have sent something that has not been passed on yet."""
        self._access = access
        self._environment = environment
        self._interceptor = interceptor
        self._own_ports = own
        self._dns = fake_dns.FakeDns()

    async def serve_direct(self, stream: ByteStream, address: Destination, report: Report) -> None:
        """Serve a client that knows of no proxy, and believes that it is connected to `address`."""
        client = BufferedByteStream(stream)
        if address.port == fake_dns.PORT:
            await report(0)
            await self._dns.serve(client)
            return
        destination = Destination(self._dns.names.get(address.host, address.host), address.port)
        is_https = destination.port == _HTTPS_PORT
        try:  # The user's proxy is for the web, and a database's client would not use it either.
            server = await self._open(destination, self._upstream("https", destination) if is_https else None)
        except HostRefusedError:
            await report(errno.EACCES)
        except OSError as error:
            await report(
                error.errno if error.errno and error.errno in errno.errorcode else errno.EHOSTUNREACH
            )
        else:
            async with server:
                await report(0)
                await self._tunnel(
                    client, server, destination, is_web=is_https or destination.label == LOCALHOST
                )

    async def serve_proxy_client(self, stream: ByteStream) -> None:
        client = HttpPeer(stream, h11.SERVER)
        try:
            while (request := await next_request(client, None)) and await self._serve_request(
                request, client
            ):
                pass
        except HostRefusedError as refusal:
            await client.refuse(HTTPStatus.FORBIDDEN, str(refusal))
        except OSError as error:
            await client.refuse(HTTPStatus.BAD_GATEWAY, error.strerror or "The connection failed")

    async def _serve_request(self, request: h11.Request, client: HttpPeer) -> bool:
        """Serve one request, and return whether the client may send another."""
        try:
            scheme, destination = _destination_of(request)
        except (ValueError, KeyError):
            await client.refuse(HTTPStatus.BAD_REQUEST, "The request names no valid host.")
            return False
        if request.method != b"CONNECT":
            return await self._forward(request, client, scheme, destination)
        async with await self._open(destination, self._upstream(scheme, destination)) as server:
            await client.send(h11.Response(status_code=200, reason="Connected", headers=[]))
            (stream := BufferedByteStream(client.stream)).feed_data(client.state.trailing_data[0])
            await self._tunnel(stream, server, destination, is_web=True)
        return False

    async def _forward(
        self, request: h11.Request, client: HttpPeer, scheme: str, destination: Destination
    ) -> bool:
        url, proxy = urlsplit(request.target), self._upstream(scheme, destination)
        headers = without(request.headers.raw_items(), b"host", b"proxy-authorization", b"proxy-connection")
        target = request.target.partition(url.netloc)[2]
        target = target if target.startswith(b"/") else b"/" + target
        if takes_it := bool(proxy and proxy.takes_requests and scheme == "http"):
            target, headers = request.target, [*headers, *(proxy.headers if proxy else ())]
        request = h11.Request(method=request.method, target=target, headers=[(b"Host", url.netloc), *headers])
        async with AsyncExitStack() as stack:
            stream = await stack.enter_async_context(
                await self._open(destination, proxy, tunnels=not takes_it)
            )
            if scheme == "https":
                stream = await self._with_tls(stream, destination)
            server = HttpPeer(stream, h11.CLIENT)
            if self._interceptor and (scheme == "https" or destination.label == LOCALHOST):
                await self._interceptor.exchange(request, client, server, destination)
            else:
                await exchange(request, client, server)
        return client.start_next_request()

    async def _with_tls(self, stream: ByteStream, destination: Destination) -> ByteStream:
        """Some clients, such as axios, leave the TLS of an https address to their proxy."""
        from orkas_host.safety.network.certificates import client_context, trusted_certificates

        trust = client_context(trusted_certificates(self._environment), self._environment.get("SSL_CERT_DIR"))
        return await TLSStream.wrap(
            stream, hostname=destination.host, ssl_context=trust, standard_compatible=False
        )

    async def _tunnel(
        self, client: BufferedByteStream, server: ByteStream, destination: Destination, *, is_web: bool
    ) -> None:
        if self._interceptor and self._interceptor.secrets_for(destination, is_web=is_web):
            return await self._interceptor.serve(client, server, destination)
        self.uploads.add(client)
        try:
            await relay(client, server, lambda: self.uploads.discard(client))
        finally:
            self.uploads.discard(client)

    def _upstream(self, scheme: str, destination: Destination) -> UpstreamProxy | None:
        return None if destination.is_local else UpstreamProxy.of(self._environment, scheme, destination)

    async def _open(
        self, destination: Destination, proxy: UpstreamProxy | None, *, tunnels: bool = True
    ) -> ByteStream:
        if destination.label == LOCALHOST:
            if is_closed_port(destination.port):  # A script that waits for its own server needs no question.
                raise ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused")
            if address := (await self._own_ports()).get(destination.port):
                return await upstream.connect([address], destination.port)
        await self._access.require(destination)
        try:
            return await self._connect(destination, proxy, tunnels)
        except OSError as error:
            via = " through the user's proxy" if proxy else ""
            self._access.remark(destination, f"{destination} could not be reached{via}: {error.strerror}.")
            raise

    async def _connect(
        self, destination: Destination, proxy: UpstreamProxy | None, tunnels: bool
    ) -> ByteStream:
        try:
            addresses = await self._access.checked_addresses(destination, await upstream.resolve(destination))
        except socket.gaierror:
            if proxy is None:  # Behind a company's proxy, only that can resolve a public name.
                raise
        if proxy:
            return await (proxy.tunnel(destination) if tunnels else proxy.connect())
        return await upstream.connect(addresses, destination.port)


def _destination_of(request: h11.Request) -> tuple[str, Destination]:
    if request.method == b"CONNECT":
        return "https", parse_destination(request.target.decode(), _HTTPS_PORT)
    url = urlsplit(request.target.decode())
    scheme = {"ws": "http", "wss": "https"}.get(url.scheme, url.scheme)
    return scheme, parse_destination(url.netloc, DEFAULT_PORTS[scheme])
