"""The egress proxy. It serves clients that use it as an HTTP proxy, and those that connect by themselves."""

from collections.abc import Awaitable, Callable, Mapping
from http import HTTPStatus
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import h11
from anyio.abc import ByteStream
from anyio.streams.buffered import BufferedByteStream
from anyio.streams.tls import TLSStream

from orkas_host.safety.network import fake_dns
from orkas_host.safety.network.access import HostRefusedError
from orkas_host.safety.network.dialer import Dialed, Dialer
from orkas_host.safety.network.hosts import DEFAULT_PORTS, LOCALHOST, Destination, parse_destination
from orkas_host.safety.network.http_relay import HttpPeer, exchange, next_request, without
from orkas_host.safety.network.port_forwarding import relay
from orkas_host.safety.network.upstream import UpstreamProxy

if TYPE_CHECKING:  # It loads the code for certificates, which only a child with secrets needs.
    from orkas_host.safety.network.interception import Interceptor

_HTTPS_PORT = DEFAULT_PORTS["https"]


class EgressProxy:
    def __init__(
        self, dialer: Dialer, environment: Mapping[str, str], interceptor: "Interceptor | None"
    ) -> None:
        self.uploads: set[ByteStream] = set()
        """These clients may have sent something that has not been passed on yet."""
        self._dialer = dialer
        self._environment = environment
        self._interceptor = interceptor
        self._dns = fake_dns.FakeDns()

    async def serve_direct(self, accept: Callable[[], Awaitable[ByteStream]], address: Destination) -> None:
        """Serve a client that knows of no proxy. It is accepted once `address` has been reached."""
        if address.port == fake_dns.PORT:
            await self._dns.serve(BufferedByteStream(await accept()))
            return
        destination = Destination(self._dns.names.get(address.host, address.host), address.port)
        is_https = destination.port == _HTTPS_PORT
        dialed = await self._dialer.dial(destination, "https" if is_https else "other")
        async with dialed.stream:
            client = BufferedByteStream(await accept())
            await self._tunnel(client, dialed, destination, is_https or destination.label == LOCALHOST)

    async def serve_proxy_client(self, stream: ByteStream) -> None:
        client = HttpPeer(stream, h11.SERVER)
        try:
            while request := await next_request(client, None):
                if not await self._serve_request(request, client):
                    return
        except HostRefusedError as refusal:
            await client.refuse(HTTPStatus.FORBIDDEN, str(refusal))
        except OSError as error:
            await client.refuse(HTTPStatus.BAD_GATEWAY, error.strerror or "The connection failed")

    async def _serve_request(self, request: h11.Request, client: HttpPeer) -> bool:
        """Serve one request, and return whether the client may send another."""
        try:
            is_https, destination = _destination_of(request)
        except (ValueError, KeyError):
            await client.refuse(HTTPStatus.BAD_REQUEST, "The request names no valid host.")
            return False
        dialed = await self._dialer.dial(destination, "https" if is_https else "http")
        async with dialed.stream:
            if request.method != b"CONNECT":
                await self._forward(
                    _for_server(request, dialed.forwarder), client, dialed, destination, is_https
                )
                return client.start_next_request()
            await client.send(h11.Response(status_code=200, reason="Connected", headers=[]))
            (stream := BufferedByteStream(client.stream)).feed_data(client.state.trailing_data[0])
            await self._tunnel(stream, dialed, destination, True)
        return False

    async def _forward(
        self, request: h11.Request, client: HttpPeer, dialed: Dialed, destination: Destination, is_https: bool
    ) -> None:
        server = HttpPeer(
            await self._with_tls(dialed.stream, destination) if is_https else dialed.stream, h11.CLIENT
        )
        interceptor, is_secure = self._interceptor, is_https or destination.label == LOCALHOST
        if interceptor and is_secure and interceptor.reads(destination, dialed.stream):
            await interceptor.exchange(request, client, server, destination)
        else:
            await exchange(request, client, server)

    async def _with_tls(self, stream: ByteStream, destination: Destination) -> ByteStream:
        """Some clients, such as axios, leave the TLS of an https address to their proxy."""
        from orkas_host.safety.network.certificates import client_context, trusted_certificates

        trust = client_context(trusted_certificates(self._environment), self._environment.get("SSL_CERT_DIR"))
        host = destination.host
        return await TLSStream.wrap(stream, hostname=host, ssl_context=trust, standard_compatible=False)

    async def _tunnel(
        self, client: BufferedByteStream, dialed: Dialed, destination: Destination, is_web: bool
    ) -> None:
        interceptor = self._interceptor
        self.uploads.add(client)
        try:
            if interceptor and interceptor.reads(destination, dialed.stream, is_web=is_web):
                await interceptor.serve(client, dialed.stream, destination)
            else:
                await relay(client, dialed.stream, lambda: self.uploads.discard(client))
        finally:
            self.uploads.discard(client)


def _destination_of(request: h11.Request) -> tuple[bool, Destination]:
    """Return whether a request to a proxy is for TLS, and where it leads."""
    if request.method == b"CONNECT":
        return True, parse_destination(request.target.decode(), _HTTPS_PORT)
    url = urlsplit(request.target.decode())
    scheme = {"ws": "http", "wss": "https"}.get(url.scheme, url.scheme)
    return scheme == "https", parse_destination(url.netloc, DEFAULT_PORTS[scheme])


def _for_server(request: h11.Request, forwarder: UpstreamProxy | None) -> h11.Request:
    """Turn a request to this proxy into one to the server, or to the user's proxy."""
    host = urlsplit(request.target).netloc
    kept = without(request.headers.raw_items(), b"host", b"proxy-authorization", b"proxy-connection")
    headers = [(b"Host", host), *kept, *(forwarder.headers if forwarder else ())]
    target = request.target if forwarder else b"/" + request.target.partition(host)[2].removeprefix(b"/")
    return h11.Request(method=request.method, target=target, headers=headers)
