"""Connect to an allowed destination: at the very address that was checked, or through the user's proxy."""

import base64
import errno
import socket
import ssl
from collections.abc import Mapping, Sequence
from contextlib import suppress
from urllib.parse import SplitResult, unquote, urlsplit

import anyio
from anyio.abc import ByteStream

from orkas_host.base.urls import proxy_for
from orkas_host.safety.network.hosts import DEFAULT_PORTS, LOCALHOST, Destination, as_address, normalized_host

CONNECT_SECONDS = 30
NEXT_ADDRESS_SECONDS = 0.25


class UpstreamProxy:
    """The proxy that the user's variables name."""

    def __init__(self, parts: SplitResult) -> None:
        self._parts = parts
        self._login = unquote(parts.username or ""), unquote(parts.password or "")
        self._address = parts.hostname or "", parts.port or DEFAULT_PORTS.get(parts.scheme, 1080)
        self.takes_requests = parts.scheme in DEFAULT_PORTS
        """Many HTTP proxies refuse a tunnel to port 80, so plain requests are passed to them as they are."""

    @classmethod
    def of(
        cls, environment: Mapping[str, str], scheme: str, destination: Destination
    ) -> "UpstreamProxy | None":
        url = proxy_for(f"{scheme}://{destination}", environment)
        try:
            return cls(urlsplit(url)) if url else None
        except ValueError as error:
            raise OSError(errno.EINVAL, f"the user's {scheme}_proxy is not a valid address") from error

    @property
    def headers(self) -> list[tuple[bytes, bytes]]:
        token = base64.b64encode(":".join(self._login).encode())
        return [(b"Proxy-Authorization", b"Basic " + token)] if self._parts.username else []

    async def connect(self) -> ByteStream:
        try:
            if context := self._tls_context():
                return await anyio.connect_tcp(
                    *self._address, ssl_context=context, tls_standard_compatible=False
                )
            return await anyio.connect_tcp(*self._address)
        except OSError as error:
            raise OSError(errno.EHOSTUNREACH, "the user's proxy does not answer") from error

    def _tls_context(self) -> ssl.SSLContext | None:
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if self._parts.scheme == "https" else None

    async def tunnel(self, destination: Destination) -> ByteStream:
        from python_socks import ProxyError, ProxyType
        from python_socks.async_.anyio.v2 import Proxy

        scheme = self._parts.scheme
        kind = (
            ProxyType.HTTP if self.takes_requests else ProxyType.SOCKS4 if "4" in scheme else ProxyType.SOCKS5
        )
        proxy = Proxy(kind, *self._address, *self._login, rdns=True, proxy_ssl=self._tls_context())
        try:
            return (await proxy.connect(*destination, timeout=CONNECT_SECONDS)).anyio_stream
        except (ProxyError, OSError) as error:
            raise OSError(errno.EHOSTUNREACH, f"the user's proxy failed: {error}") from error


async def resolve(destination: Destination) -> list[str]:
    if as_address(destination.host):
        return [destination.host]
    if destination.label == LOCALHOST:
        return ["127.0.0.1", "::1"]
    if destination.host.endswith(
        ".invalid"
    ):  # RFC 6761 reserves it for names that no resolver is asked about.
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
    found = await anyio.getaddrinfo(*destination, type=socket.SOCK_STREAM)
    return [*dict.fromkeys(normalized_host(address[0]) for *_, address in found)]


async def connect(addresses: Sequence[str], port: int) -> ByteStream:
    """Connect to the first address that answers. The next one is tried while the last is still silent."""
    streams: list[ByteStream] = []
    errors: list[BaseException] = [TimeoutError(errno.ETIMEDOUT, "Connection timed out")]

    async def attempt(address: str, failed: anyio.Event) -> None:
        try:
            streams.append(await anyio.connect_tcp(address, port))
            tasks.cancel_scope.cancel()
        except OSError as error:
            errors.insert(1, error.__cause__ or error)
            failed.set()

    with anyio.move_on_after(CONNECT_SECONDS):
        async with anyio.create_task_group() as tasks:
            for address in addresses:
                tasks.start_soon(attempt, address, failed := anyio.Event())
                with anyio.move_on_after(NEXT_ADDRESS_SECONDS):
                    await failed.wait()
    for spare in streams[1:]:
        with suppress(OSError):
            await spare.aclose()
    if not streams:
        raise errors[-1]
    return streams[0]
