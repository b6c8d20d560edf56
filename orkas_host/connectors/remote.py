"""A remote server, over streamable HTTP or the older SSE."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from orkas_host.connectors.config import Config
from orkas_host.connectors.http_clients import http_client
from orkas_host.connectors.logins import Login
from orkas_host.connectors.targets import MAX_REPLY_BYTES, Streams, Target


class Remote:
    def __init__(self, target: Target) -> None:
        self._target = target
        self.status: int | None = None
        """Of the last request. The SDK words all the bad ones alike."""

    @asynccontextmanager
    async def streams(self, *, sse: bool) -> AsyncIterator[Streams]:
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
            event_hooks={"response": [self._overhear]},
        )

    async def _overhear(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self.status = response.status_code


def has_own_credentials(config: Config) -> bool:
    return "authorization" in map(str.lower, config.headers) or urlsplit(config.url).username is not None
