"""Pass HTTP/1.1 requests from a child on to a server, with its secrets in the place of their stand-ins."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from http import HTTPStatus

import anyio
import h11
from anyio.abc import ByteStream

from orkas_host.safety.network.port_forwarding import CHUNK_BYTES, STREAM_ERRORS, relay
from orkas_host.safety.network.secrets import GivenSecret
from orkas_host.safety.network.substitution import Headers, Scrubber, Substitution

MAX_HEAD_BYTES = 1 << 18
MAX_SEARCHED_BODY = 1 << 20
"""A secret is put only into a JSON or form body of up to this size. Any other body is streamed."""

Require = Callable[[], Awaitable[None]]
"""This raises unless the secret may be sent."""


class HttpPeer:
    def __init__(self, stream: ByteStream, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        """`role` is ours, so the peer that is a child's client takes `h11.SERVER`."""
        self.stream = stream
        self.state = h11.Connection(role, MAX_HEAD_BYTES)

    async def receive(self) -> h11.Event:
        while (event := self.state.next_event()) is h11.NEED_DATA:
            try:
                self.state.receive_data(await self.stream.receive(CHUNK_BYTES))
            except anyio.EndOfStream:
                self.state.receive_data(b"")
        if not isinstance(event, h11.Event):
            raise anyio.EndOfStream
        return event

    async def send(self, event: h11.Event) -> None:
        if data := self.state.send(event):
            await self.stream.send(data)

    async def refuse(self, status: HTTPStatus, message: str) -> None:
        body = f"orkas-host: {message}\n".encode(errors="replace")
        headers = [
            ("Content-Type", "text/plain"),
            ("Content-Length", str(len(body))),
            ("Connection", "close"),
        ]
        with suppress(h11.LocalProtocolError):  # A response has begun already, or is one to HEAD.
            await self.send(h11.Response(status_code=status.value, reason=status.phrase, headers=headers))
            await self.send(h11.Data(body))

    def start_next_request(self) -> bool:
        """Return False if the connection cannot carry another."""
        if self.state.our_state is h11.DONE and self.state.their_state is h11.DONE:
            self.state.start_next_cycle()
        return self.state.our_state is h11.IDLE


async def next_request(client: HttpPeer, server: HttpPeer | None) -> h11.Request | None:
    """Wait for a request. Return None when either side closes, so that the client learns of the server's."""

    async def watch(server: HttpPeer) -> None:
        with suppress(*STREAM_ERRORS):
            await server.stream.receive()
        tasks.cancel_scope.cancel()

    event = None
    async with anyio.create_task_group() as tasks:
        if server:
            tasks.start_soon(watch, server)
        event = await client.receive()
        tasks.cancel_scope.cancel()
    return event if isinstance(event, h11.Request) else None


async def exchange(
    request: h11.Request,
    client: HttpPeer,
    server: HttpPeer,
    secrets: Sequence[tuple[GivenSecret, Require]] = (),
) -> bool:
    """Pass one request and its response on. Return whether both connections can carry another."""
    body = await _whole_body(client) if secrets and _has_searchable_body(request, client) else None
    target, headers, used = request.target, request.headers.raw_items(), []
    for secret, require in secrets:
        substitution = Substitution(secret)
        filled = (
            substitution.in_target(target),
            substitution.in_headers(headers),
            body and substitution.in_body(body),
        )
        if filled != (target, headers, body):
            await require()
            target, headers, body = filled
            used.append(substitution)
    if used:  # A compressed response could bring the secret back unrecognised.
        headers = [*without(headers, b"accept-encoding"), (b"Accept-Encoding", b"identity")]
    if body is not None:
        headers = [*without(headers, b"content-length"), (b"Content-Length", b"%d" % len(body))]
    await server.send(h11.Request(method=request.method, target=target, headers=headers))
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(_send_body, client, server, body)
        await _pass_response(server, client, Scrubber(used))
        tasks.cancel_scope.cancel()
    if client.state.our_state is h11.SWITCHED_PROTOCOL:
        await _relay_upgraded(client, server)
    return client.start_next_request() and server.start_next_request()


def without(headers: Headers, *names: bytes) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in names]


def _has_searchable_body(request: h11.Request, client: HttpPeer) -> bool:
    headers = dict(request.headers)
    is_fields = any(kind in headers.get(b"content-type", b"") for kind in (b"json", b"x-www-form-urlencoded"))
    is_small = 0 < int(headers.get(b"content-length", 0)) <= MAX_SEARCHED_BODY
    is_plain = b"transfer-encoding" not in headers and not client.state.they_are_waiting_for_100_continue
    return is_fields and is_small and is_plain


async def _whole_body(client: HttpPeer) -> bytes:
    pieces = []
    while isinstance(event := await client.receive(), h11.Data):
        pieces.append(event.data)
    return b"".join(pieces)


async def _send_body(client: HttpPeer, server: HttpPeer, body: bytes | None) -> None:
    with suppress(anyio.BrokenResourceError):  # A server that stops reading may still have answered.
        while body is None and isinstance(event := await client.receive(), h11.Data):
            await server.send(event)
        if body:
            await server.send(h11.Data(body))
        await server.send(h11.EndOfMessage())


async def _pass_response(server: HttpPeer, client: HttpPeer, scrubber: Scrubber) -> None:
    while client.state.our_state is not h11.SWITCHED_PROTOCOL:
        match event := await server.receive():
            case h11.Data():
                if data := scrubber.feed(bytes(event.data)):
                    await client.send(h11.Data(data))
            case h11.Response() | h11.InformationalResponse():
                headers = [(name, scrubber.scrub(value)) for name, value in event.headers.raw_items()]
                headers = headers if scrubber.keeps_length else without(headers, b"content-length")
                reason = scrubber.scrub(event.reason)
                await client.send(type(event)(status_code=event.status_code, reason=reason, headers=headers))
            case _:
                if rest := scrubber.flush():
                    await client.send(h11.Data(rest))
                await client.send(h11.EndOfMessage())
                return


async def _relay_upgraded(client: HttpPeer, server: HttpPeer) -> None:
    for source, target in ((client, server), (server, client)):
        if early := source.state.trailing_data[0]:
            await target.stream.send(early)
    await relay(client.stream, server.stream)
