"""What each wire format provides, and what they share."""

import json
import re
from collections.abc import AsyncIterable, Container, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import dropwhile
from typing import Any, NamedTuple, Protocol

from orkas_host.engine.events import Replied, ToolCall, Usage
from orkas_host.engine.model import Hear, Message, Request
from orkas_host.providers.endpoints import Endpoint

Json = dict[str, Any]

RECENT = 3
"""Messages, which reach back to the end of the last request."""
BLOCK_BYTES = 100_000
MAX_NAME = 64
NOTHING = "(empty)"
"""Servers refuse a message without text."""


class ModelLimits(NamedTuple):
    window: int
    output: int
    """For the format that needs a cap even on main output."""


class WireFormat(Protocol):
    """A module."""

    SDK: str
    PATH: str
    LIST: str
    """The field that holds the messages."""

    def fields(self, endpoint: Endpoint, limits: ModelLimits, request: Request) -> Json:
        """All the others. Under `LIST`, whatever comes before the messages."""

    def items(self, endpoint: Endpoint, message: Message, is_recent: bool) -> Iterable[Json]: ...

    async def read(self, chunks: AsyncIterable[Json], hear: Hear) -> Replied: ...


class Encoder:
    """Encodes each message once. The SDKs would check and encode the whole history at every step."""

    def __init__(self, wire: WireFormat, endpoint: Endpoint) -> None:
        self._wire = wire
        self._endpoint = endpoint
        self._settled: list[Message] = []
        self._blocks = [b""]

    def body(self, limits: ModelLimits, request: Request) -> list[bytes]:
        """In pieces, so that no step copies all of it."""
        messages, known = request.messages, self._settled
        recent = max(len(messages) - RECENT, 0)
        # A history only grows, or is made anew.
        if known and not (
            len(known) <= recent and known[0] is messages[0] and known[-1] is messages[len(known) - 1]
        ):
            self._settled, self._blocks = [], [b""]
        for message in messages[len(self._settled) : recent]:
            self._settle(message)
        fields = self._wire.fields(self._endpoint, limits, request)
        first = b"".join(dumped(each) + b"," for each in fields.pop(self._wire.LIST, ()))
        start = b'%s,"%s":[%s' % (dumped(fields)[:-1], self._wire.LIST.encode(), first)
        last = [item for each in messages[recent:] for item in self._wire.items(self._endpoint, each, True)]
        return [start, *self._blocks[:-1], self._blocks[-1] + dumped(last)[1:] + b"}"]

    def _settle(self, message: Message) -> None:
        self._settled.append(message)
        self._blocks[-1] += dumped([*self._wire.items(self._endpoint, message, False)])[1:-1] + b","
        if len(self._blocks[-1]) > BLOCK_BYTES:
            self._blocks.append(b"")


def source_of(endpoint: Endpoint) -> str:
    return f"{endpoint.name} {endpoint.api} {endpoint.model}"


def dumped(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def plain(id: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", id)


def name_in(call: ToolCall) -> str:
    """A model may make up any name, and servers refuse each later request that has an odd one."""
    return plain(call.tool)[:MAX_NAME] or "_"


def call_of(id: object, tool: object, written: str) -> ToolCall:
    call = ToolCall(str(id or ""), str(tool or ""), {})
    with suppress(ValueError, RecursionError):
        if isinstance(arguments := json.loads(written or "{}", parse_constant=str), dict):
            json.dumps(arguments, allow_nan=False)  # 1e999 could not be sent back.
            return replace(call, arguments=arguments)
    return replace(call, unreadable=str(written))


def usage_of(*counts: float | None) -> Usage:
    return Usage(*(int(count or 0) for count in counts))


def without_loose_reasoning(parts: list[Json], kinds: Container[str]) -> list[Json]:
    """Servers refuse to take back reasoning that has led to nothing."""
    return [*dropwhile(lambda part: part["type"] in kinds, reversed(parts))][::-1]
