"""Read a child's requests to the hosts of its secrets. Connections to other hosts are left untouched."""

import io
import re
import ssl
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from http import HTTPStatus

import anyio
import h11
from anyio.abc import ByteStream
from anyio.streams.buffered import BufferedByteStream
from anyio.streams.tls import TLSStream
from anyio.to_thread import run_sync

from orkas_host.safety.network.access import HostAccess, HostRefusedError
from orkas_host.safety.network.certificates import Authority, client_context, trusted_certificates
from orkas_host.safety.network.hosts import LOCALHOST, Destination, parse_destination
from orkas_host.safety.network.http_relay import HttpPeer, exchange, next_request
from orkas_host.safety.network.port_forwarding import is_confined_server, relay
from orkas_host.safety.network.secrets import GivenSecret

_TLS_HANDSHAKE = b"\x16"
_RECORD_HEADER, _HELLO_FIELDS, _ENCRYPTED_HELLO, _GREASE = 5, 43, 0xFE0D, 0x0A0A
_REQUEST_START = re.compile(rb"[A-Z]+ /")


class Interceptor:
    def __init__(
        self, access: HostAccess, secrets: Sequence[GivenSecret], environment: Mapping[str, str]
    ) -> None:
        self.sent: set[str] = set()
        """These are the names of the secrets that have been put into a request."""
        self.withheld_from: set[Destination] = set()
        self._access = access
        self._secrets = secrets
        self._environment = environment
        self._authority = Authority()

    @property
    def certificates_to_trust(self) -> bytes:
        return self._users_certificates + self._authority.certificate

    @cached_property
    def _users_certificates(self) -> bytes:
        return trusted_certificates(self._environment)

    def reads(self, destination: Destination, server: ByteStream, *, is_web: bool = True) -> bool:
        """Return whether a connection may need a secret. Confined code that has taken the port gets none."""
        if not self._secrets_for(destination, is_web=is_web):
            return False
        if is_confined := destination.label == LOCALHOST and is_confined_server(server):
            self.withheld_from.add(destination)
        return not is_confined

    def _secrets_for(self, destination: Destination, *, is_web: bool = True) -> list[GivenSecret]:
        """Return the secrets that may go there. One without hosts is looked for only in web traffic."""
        verdicts = ((secret, self._access.may_carry(secret, destination)) for secret in self._secrets)
        return [secret for secret, verdict in verdicts if verdict or (verdict is None and is_web)]

    async def serve(self, client: BufferedByteStream, server: ByteStream, destination: Destination) -> None:
        """Serve a connection as TLS, as HTTP, or as bytes, according to how it begins."""
        first = await _first_bytes(client, upstream := BufferedByteStream(server))
        if first.startswith(_TLS_HANDSHAKE) and not await _is_browser(client):
            await self._serve_tls(client, upstream, destination)
        elif _REQUEST_START.match(first) and destination.label == LOCALHOST:
            await self._serve_requests(
                HttpPeer(client, h11.SERVER), HttpPeer(upstream, h11.CLIENT), destination
            )
        else:
            await relay(client, upstream)

    async def exchange(
        self, request: h11.Request, client: HttpPeer, server: HttpPeer, destination: Destination
    ) -> bool:
        async def require(secret: GivenSecret) -> None:
            await self._access.require_for_secret(secret, destination)
            self.sent.add(secret.name)

        secrets = self._secrets_for(destination) if _is_addressed_to(request, destination) else ()
        return await exchange(request, client, server, [(each, partial(require, each)) for each in secrets])

    async def _serve_tls(self, client: ByteStream, server: ByteStream, destination: Destination) -> None:
        names: list[str | None] = []
        context = self._authority.server_context(destination)
        context.sni_callback = lambda _socket, name, _context: names.append(name)
        wrap = partial(TLSStream.wrap, standard_compatible=False)
        try:
            peer = HttpPeer(await wrap(client, server_side=True, ssl_context=context), h11.SERVER)
        except ssl.SSLError:
            problem = f"a program does not trust the proxy's certificate for {destination.pattern}"
            self._access.remark(
                destination, f"{problem}. It must use $SSL_CERT_FILE, or get its secret --plain."
            )
            raise
        # A connection to loopback arrives as an address, even if the client has asked for the name.
        hostname = LOCALHOST if destination.label == LOCALHOST and LOCALHOST in names else destination.host
        trust = await run_sync(
            client_context, self._users_certificates, self._environment.get("SSL_CERT_DIR")
        )
        try:
            upstream = await wrap(server, hostname=hostname, ssl_context=trust)
        except ssl.SSLError as error:
            cause = getattr(error, "verify_message", None) or error.reason
            self._access.remark(destination, message := f"TLS with {destination.pattern} failed: {cause}.")
            await peer.receive()
            await peer.refuse(HTTPStatus.BAD_GATEWAY, message)
            return
        await self._serve_requests(peer, HttpPeer(upstream, h11.CLIENT), destination)

    async def _serve_requests(self, client: HttpPeer, server: HttpPeer, destination: Destination) -> None:
        try:
            while request := await next_request(client, server):
                if not await self.exchange(request, client, server, destination):
                    return
        except HostRefusedError as refusal:
            await client.refuse(HTTPStatus.FORBIDDEN, str(refusal))


def _is_addressed_to(request: h11.Request, destination: Destination) -> bool:
    """Return whether a request is for that host. A shared front end routes by `Host`, to anyone's site."""
    with suppress(ValueError):
        named = parse_destination(dict(request.headers).get(b"host", b"").decode(), destination.port)
        return request.target.startswith(b"/") and named.label == destination.label
    return False


async def _first_bytes(client: BufferedByteStream, server: BufferedByteStream) -> bytes:
    """Return what the client sends first, without taking it, or nothing if the server speaks before it."""

    async def peek(stream: BufferedByteStream) -> None:
        with suppress(anyio.EndOfStream):
            stream.feed_data(await stream.receive())
        tasks.cancel_scope.cancel()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(peek, server)
        if not client.buffer:
            await peek(client)
        tasks.cancel_scope.cancel()
    return client.buffer


async def _is_browser(client: BufferedByteStream) -> bool:
    """Return whether a TLS handshake is a browser's, which cannot be told to trust the proxy.

    Browsers offer an encrypted ClientHello or, as RFC 8701 has it, an extension that does not exist.
    """
    record = await client.receive_exactly(_RECORD_HEADER)
    record += await client.receive_exactly(int.from_bytes(record[-2:]))
    client.feed_data(record + await client.receive_exactly(len(client.buffer)))
    hello = io.BytesIO(record[_HELLO_FIELDS:])
    for size in (1, 2, 1):  # These are the session, the ciphers and the compression methods.
        hello.read(int.from_bytes(hello.read(size)))
    hello.read(2)
    while header := hello.read(4):
        if (kind := int.from_bytes(header[:2])) == _ENCRYPTED_HELLO or kind & 0x0F0F == _GREASE:
            return True
        hello.read(int.from_bytes(header[2:]))
    return False
