"""Declares what each API's wire format provides, and holds the code that the formats share."""

import json
import re
from collections.abc import AsyncIterable, Container, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import dropwhile
from typing import Any, NamedTuple, Protocol

from orkas_host.engine.events import Replied, ToolCall, Usage
from orkas_host.engine.model import Message, Request, TextCallback
from orkas_host.providers.endpoints import Endpoint

Json = dict[str, Any]

RECENT_MESSAGES = 3
"""This many messages reach back to the end of the last request."""
BLOCK_BYTES = 100_000
MAX_NAME = 64
CACHE_MARKER = {"cache_control": {"type": "ephemeral"}}
EMPTY_TEXT = "(empty)"
"""This stands in for empty text, which servers refuse."""


class ModelLimits(NamedTuple):
    window: int
    output: int
    """This is used by the format that needs a cap on every reply."""


class WireFormat(Protocol):
    """Each format is a module with these members."""

    SDK: str
    PATH: str
    MESSAGES_FIELD: str

    def headers(self, key: str) -> dict[str, str]: ...

    def request_fields(self, endpoint: Endpoint, limits: ModelLimits, request: Request) -> Json:
        """Return the request without its messages. `MESSAGES_FIELD` may hold items that precede them."""

    def encode_message(self, endpoint: Endpoint, message: Message, is_recent: bool) -> Iterable[Json]: ...

    async def read_reply(self, chunks: AsyncIterable[Json], on_text: TextCallback) -> Replied: ...


class Encoder:
    """Encodes each message once. The SDKs would check and encode the whole history at every step."""

    def __init__(self, wire: WireFormat, endpoint: Endpoint) -> None:
        self._wire = wire
        self._endpoint = endpoint
        self._encoded: list[Message] = []
        self._blocks = [b""]

    def body(self, limits: ModelLimits, request: Request) -> list[bytes]:
        """Return the request's body in pieces, so that no step copies all of it."""
        messages, encoded = request.messages, self._encoded
        recent = max(len(messages) - RECENT_MESSAGES, 0)
        # A history only grows, or is made anew.
        if encoded and not (
            len(encoded) <= recent and encoded[0] is messages[0] and encoded[-1] is messages[len(encoded) - 1]
        ):
            self._encoded, self._blocks = [], [b""]
        for message in messages[len(self._encoded) : recent]:
            self._encode(message)
        fields = self._wire.request_fields(self._endpoint, limits, request)
        first = b"".join(json_bytes(each) + b"," for each in fields.pop(self._wire.MESSAGES_FIELD, ()))
        start = b'%s,"%s":[%s' % (json_bytes(fields)[:-1], self._wire.MESSAGES_FIELD.encode(), first)
        encode = self._wire.encode_message
        last = [item for message in messages[recent:] for item in encode(self._endpoint, message, True)]
        return [start, *self._blocks[:-1], self._blocks[-1] + json_bytes(last)[1:] + b"}"]

    def _encode(self, message: Message) -> None:
        self._encoded.append(message)
        items = [*self._wire.encode_message(self._endpoint, message, False)]
        self._blocks[-1] += json_bytes(items)[1:-1] + b","
        if len(self._blocks[-1]) > BLOCK_BYTES:
            self._blocks.append(b"")


def source_of(endpoint: Endpoint) -> str:
    return f"{endpoint.name} {endpoint.api} {endpoint.model}"


def native_parts(endpoint: Endpoint, message: Message) -> Json:
    """Return what only this endpoint understands of a reply, such as its signed reasoning."""
    if not isinstance(reply := message.body, Replied) or reply.source != source_of(endpoint):
        return {}
    # Claude's signatures cover all that came before, and a request with a void one is refused.
    return {} if message.is_rebased and "claude" in endpoint.model else reply.native


def json_bytes(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def safe_id(id: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", id)


def safe_tool_name(call: ToolCall) -> str:
    """Return the tool's name in a valid form, since servers refuse a history with an odd made-up one."""
    return safe_id(call.tool)[:MAX_NAME] or "_"


def parse_call(id: object, tool: object, arguments_json: str) -> ToolCall:
    call = ToolCall(str(id or ""), str(tool or ""), {})
    with suppress(ValueError, RecursionError):
        if isinstance(arguments := json.loads(arguments_json or "{}", parse_constant=str), dict):
            json.dumps(arguments, allow_nan=False)  # 1e999 could not be sent back.
            return replace(call, arguments=arguments)
    return replace(call, unreadable=str(arguments_json))


def usage_from(*counts: float | None) -> Usage:
    return Usage(*(int(count or 0) for count in counts))


def without_trailing_reasoning(parts: list[Json], kinds: Container[str]) -> list[Json]:
    """Drop the reasoning at the end, since servers refuse to take back any that has led to nothing."""
    return [*dropwhile(lambda part: part["type"] in kinds, reversed(parts))][::-1]
