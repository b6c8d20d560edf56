"""Connects to a remote server, over streamable HTTP or the older SSE."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import httpx2
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from orkas_host.base.errors import OrkasError
from orkas_host.base.http_clients import http_client
from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.failures import connector_error, innermost
from orkas_host.connectors.oauth import Login
from orkas_host.connectors.resolved import MAX_REPLY_BYTES, ResolvedConnector, Serve, Streams

_TRY_SSE_STATUSES = (400, 404, 405)


class RemoteServer:
    def __init__(self, target: ResolvedConnector) -> None:
        self._target = target
        self._status: int | None = None
        """This is the last POST's status, which the SDK's errors leave out."""

    async def connect(self, serve: Serve, is_starting: Callable[[], bool]) -> None:
        is_sse = self._target.config.transport == "sse"
        try:
            await serve(self._streams(sse=is_sse))
        except Exception as first:
            if is_sse or not is_starting() or (status := self._status) not in _TRY_SSE_STATUSES:
                raise
            try:  # Many configs give an SSE server's URL without saying so.
                await serve(self._streams(sse=True))
            except Exception as second:
                if not is_starting() or isinstance(innermost(second), OAuthError):
                    raise
                self._status = status
                raise first from None

    async def explain(self, error: Exception, what: str) -> OrkasError:
        if isinstance(cause := innermost(error), AuthorizationRequiredError) and cause.challenge:
            with suppress(OrkasError, OSError):
                await Login(self._target).store_challenge(cause.challenge)
        return connector_error(self._target.id, cause, what, self._status)

    @asynccontextmanager
    async def _streams(self, *, sse: bool) -> AsyncIterator[Streams]:
        url = self._target.config.url
        if sse:
            async with sse_client(
                url, httpx_client_factory=self._client, max_sse_event_size=MAX_REPLY_BYTES
            ) as streams:
                yield streams
        else:
            async with (
                self._client() as client,
                streamable_http_client(
                    url,
                    http_client=client,
                    max_sse_event_size=MAX_REPLY_BYTES,
                    keep_open_on_network_error=True,
                ) as streams,
            ):
                yield streams

    def _client(
        self, headers: object = None, timeout: object = None, auth: object = None
    ) -> httpx2.AsyncClient:
        config = self._target.config
        return http_client(
            config.url,
            self._target.environment,
            headers=config.headers,
            auth=None if has_own_credentials(config) else Login(self._target).auth,
            event_hooks={"response": [self._record_status]},
        )

    async def _record_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = response.status_code


def has_own_credentials(config: ConnectorConfig) -> bool:
    return "authorization" in map(str.lower, config.headers) or urlsplit(config.url).username is not None
