"""Defines a request to a model, the provider that answers it, and how that can fail."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Protocol

from orkas_host.engine.event_sizes import estimate_tokens
from orkas_host.engine.events import Briefed, Replied, Returned

FailureKind = Literal["account", "network", "server", "too_long", "bad_request", "refused"]

TextCallback = Callable[[str], None]
"""This receives each piece of a reply's text, and an empty one for other content, such as reasoning."""


@dataclass(frozen=True)
class Input:
    results: tuple[Returned, ...] = ()
    texts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Message:
    body: Input | Replied
    is_rebased: bool = False
    """This is true if the history before the message has changed, which voids signed reasoning."""

    @cached_property
    def tokens(self) -> int:
        if isinstance(body := self.body, Input):
            return sum(map(estimate_tokens, body.results)) + sum(map(estimate_tokens, body.texts))
        return estimate_tokens(body)

    @property
    def parts(self) -> list[str]:
        """Return each result and text. A reply is one part, with the arguments of its calls."""
        if isinstance(body := self.body, Input):
            return [*(result.text for result in body.results), *body.texts]
        arguments = (json.dumps(call.arguments, ensure_ascii=False) for call in body.calls)
        return ["\n".join([body.text, *arguments])]

    def with_part(self, number: int, text: str) -> "Message":
        if isinstance(body := self.body, Replied):
            return Message(Replied(text, tuple(replace(call, arguments={}) for call in body.calls)))
        (parts := self.parts)[number] = text
        results = tuple(replace(result, text=parts[at]) for at, result in enumerate(body.results))
        return Message(Input(results, tuple(parts[len(results) :])))


@dataclass(frozen=True)
class Request:
    briefing: Briefed
    messages: Sequence[Message]
    tokens: int
    cap: int | None = None
    """This limits the output of an auxiliary request, which is answered in text alone."""


class ProviderError(Exception):
    def __init__(self, kind: FailureKind, message: str, wait: float | None = None) -> None:
        """`wait` is the seconds after which to try again. It is 0 for a rate limit that names none."""
        super().__init__(message)
        self.kind = kind
        self.wait = wait


class Provider(Protocol):
    async def window(self) -> int:
        """Return the most tokens that a request may have."""

    async def reply(self, request: Request, on_text: TextCallback, /) -> Replied: ...


@dataclass(frozen=True)
class Candidate:
    name: str
    provider: Provider
    vendor: str
    """Candidates of one vendor fail together when it is down."""
    account: str
    """The account tells this candidate from every other, in all conversations."""
    endpoint: str
    """The endpoint says where requests go, whatever the model and key. It is logged."""
