"""Sends requests to one endpoint, through its maker's SDK."""

import hashlib
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from importlib import import_module
from types import ModuleType
from typing import Any

import anyio
import httpx2
from anyio.to_thread import run_sync

from orkas_host.base.http_clients import CONNECT_SECONDS, http_client
from orkas_host.engine.events import Replied
from orkas_host.engine.model import Candidate, ProviderError, Request, TextCallback
from orkas_host.providers import anthropic_messages, limits, openai_chat, openai_responses
from orkas_host.providers.endpoints import OPENAI, Endpoint
from orkas_host.providers.failures import provider_error, window_named_in
from orkas_host.providers.wire import Encoder, Json, ModelLimits, WireFormat, source_of

SILENCE_SECONDS = 600
LOOKUP_SECONDS = 5
LOOKUPS = 2
"""A local server knows its window only once the first request has loaded the model."""

WIRE_FORMATS: dict[str, WireFormat] = {
    "anthropic": anthropic_messages,
    "openai": openai_chat,
    "responses": openai_responses,
}

_JSON = "application/json"


@dataclass
class EndpointInfo:
    """Holds what was learned about one endpoint, for as long as the host runs."""

    limits: ModelLimits
    lookups_left: int = LOOKUPS


class RemoteProvider:
    def __init__(
        self, endpoint: Endpoint, environment: Mapping[str, str], known: dict[str, EndpointInfo]
    ) -> None:
        self._endpoint = replace(endpoint, api="responses") if endpoint.base_url == OPENAI else endpoint
        self._wire = WIRE_FORMATS[self._endpoint.api]
        self._encoder = Encoder(self._wire, self._endpoint)
        self._environment = environment
        self._key = endpoint.key or "none"  # Given no key, the SDK would look for one of the user's.
        account = hashlib.sha256(repr((endpoint, endpoint.key)).encode()).hexdigest()
        address = hashlib.sha256(endpoint.base_url.encode()).hexdigest()[:16]  # Its path may hold a secret.
        name = endpoint.name
        self.candidate = Candidate(name, self, endpoint.vendor, account, f"{name} {address}")
        self._info = known.setdefault(account, EndpointInfo(limits.assumed_limits(endpoint)))
        self._refused_tokens = 0
        """This is the size of a request that was too long, until a later one fits."""
        self._connection: tuple[ModuleType, Any] | None = None

    async def window(self) -> int:
        if self._info.lookups_left > 0 and (not self._endpoint.window or self._wire is anthropic_messages):
            found = await limits.fetch_limits(self._endpoint, self._get)
            self._info.lookups_left = 0 if found else self._info.lookups_left - 1
            self._info.limits = found or self._info.limits
        return min(self._limits.window, self._refused_tokens or self._limits.window)

    async def reply(self, request: Request, on_text: TextCallback) -> Replied:
        sdk, client = await self._connect()
        pieces = self._encoder.body(self._limits, request)
        options = self._request_options(sdk, client, {"Content-Length": str(sum(map(len, pieces)))})
        try:
            with _as_provider_errors(sdk, self._endpoint):
                chunks = await client.post(
                    self._wire.PATH,
                    content=_stream_pieces(pieces),
                    options=options,
                    cast_to=object,
                    stream=True,
                    stream_cls=sdk.AsyncStream[object],
                )
                async with chunks:
                    if "html" in chunks.response.headers.get("content-type", ""):
                        raise ProviderError("server", f"{self._endpoint.base_url} is a web page, not an API")
                    reply = await self._wire.read_reply(chunks, on_text)
        except ProviderError as error:
            if error.kind == "too_long":
                self._refused_tokens = request.tokens
                if window := window_named_in(error):
                    self._learn_window(window)
            raise
        if not request.cap:
            self._refused_tokens = 0
        return replace(reply, source=source_of(self._endpoint))

    async def aclose(self) -> None:
        if self._connection:
            await self._connection[1].close()

    @property
    def _limits(self) -> ModelLimits:
        known = self._info.limits
        return known._replace(window=self._endpoint.window or known.window)

    def _learn_window(self, tokens: int) -> None:
        self._info.limits, self._info.lookups_left = self._info.limits._replace(window=tokens), 0
        self._endpoint = replace(self._endpoint, window=0)

    async def _get(self, path: str) -> Any:
        with suppress(ProviderError):
            sdk, client = await self._connect()
            with _as_provider_errors(sdk, self._endpoint), anyio.move_on_after(LOOKUP_SECONDS):
                return await client.get(path, cast_to=object, options=self._request_options(sdk, client, {}))
        return None

    def _request_options(self, sdk: ModuleType, client: Any, extra_headers: Mapping[str, str]) -> Json:
        """Send our own headers in place of all the client's defaults.

        The SDK takes some of those from this process's variables, which are meant for another address.
        """
        own = {"Accept": _JSON, "Content-Type": _JSON, "User-Agent": client.user_agent}
        own |= {**self._wire.headers(self._key), **extra_headers}
        own_names = {name.lower() for name in own}
        omitted = {name: sdk.Omit() for name in client.default_headers if name.lower() not in own_names}
        return {"headers": omitted | own}

    async def _connect(self) -> tuple[ModuleType, Any]:
        endpoint = self._endpoint
        if endpoint.key_env and not endpoint.key:
            advice = "set it, or store a key with `orkas provider add`"
            raise ProviderError("account", f"its key's variable, {endpoint.key_env}, is not set; {advice}")
        if self._connection is None:
            sdk = await run_sync(import_module, self._wire.SDK)  # It takes seconds.
            client = (sdk.AsyncAnthropic if self._wire is anthropic_messages else sdk.AsyncOpenAI)(
                api_key=self._key,
                base_url=endpoint.base_url,
                max_retries=0,
                timeout=httpx2.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS),
                http_client=http_client(endpoint.base_url, self._environment),
            )
            # There is no option for this. Left unset, OpenAI's SDK starts `uname` and, on macOS, `file`.
            client._platform = "Unknown"
            self._connection = sdk, client
        return self._connection


async def _stream_pieces(pieces: list[bytes]) -> AsyncIterator[bytes]:
    for piece in pieces:
        yield piece


@contextmanager
def _as_provider_errors(sdk: ModuleType, endpoint: Endpoint) -> Iterator[None]:
    try:
        yield
    except sdk.APIStatusError as error:
        status = None if error.status_code == 200 else error.status_code
        wait = error.response.headers.get("retry-after", "")
        raise provider_error(status, error.body, wait, _advice(endpoint, status)) from error
    except (sdk.APIConnectionError, httpx2.RequestError, OSError) as error:
        cause = error.__cause__ if isinstance(error, sdk.APIError) and error.__cause__ else error
        reason = str(cause) or type(cause).__name__
        raise ProviderError("network", f"the connection to {endpoint.vendor} failed: {reason}") from error
    except sdk.APIError as error:
        raise provider_error(None, error.body) from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ProviderError("server", "its reply is not in the format of its --api") from error


def _advice(endpoint: Endpoint, status: int | None) -> str:
    if status == 404:
        return f". Check the model, {endpoint.model}, and the address, {endpoint.base_url}"
    if status != 401:
        return ""
    return f". Check {endpoint.key_env}" if endpoint.key_env else ". `orkas provider add` replaces its key"
