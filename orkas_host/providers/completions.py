"""The Chat Completions format, which OpenAI-compatible servers speak."""

import re
from collections import defaultdict
from collections.abc import AsyncIterable, Iterator
from dataclasses import dataclass, field

from orkas_host.engine.events import Replied
from orkas_host.engine.model import Hear, Input, Message, Request
from orkas_host.providers.endpoints import Endpoint
from orkas_host.providers.failures import cut_short, failure, refusal
from orkas_host.providers.wire import (
    NOTHING,
    Json,
    ModelLimits,
    call_of,
    dumped,
    name_in,
    source_of,
    usage_of,
)

SDK = "openai"
PATH = "/chat/completions"
LIST = "messages"

_REASONING = ("reasoning_content", "reasoning")
_OPENAI_REASONER = re.compile(r"(^|/)(gpt-[5-9]|o\d)")
_NO_IMAGES = "\n[An image is left out, since this provider's format has no place for it.]"


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)
    """Gemini signs its reasoning here."""


def fields(endpoint: Endpoint, limits: ModelLimits, request: Request) -> Json:
    briefing = request.briefing
    body: Json = {"model": endpoint.model, "stream": True, "stream_options": {"include_usage": True}}
    if briefing.tools:
        body["tools"] = [
            {
                "type": "function",
                "function": {"name": each.name, "description": each.description, "parameters": each.schema},
            }
            for each in briefing.tools
        ]
    if request.cap:
        cap = "max_completion_tokens" if _OPENAI_REASONER.search(endpoint.model) else "max_tokens"
        body |= {cap: request.cap} | ({"tool_choice": "none"} if briefing.tools else {})
    return body | {LIST: [{"role": "system", "content": briefing.system}] if briefing.system else []}


async def read(chunks: AsyncIterable[Json], hear: Hear) -> Replied:
    reading = _Reading()
    async for chunk in chunks:
        reading.usage = chunk.get("usage") or reading.usage
        for choice in chunk.get("choices") or ():
            reading.take(choice.get("delta") or {}, hear)
            reading.ending = choice.get("finish_reason") or reading.ending
    return reading.reply()


class _Reading:
    def __init__(self) -> None:
        self.usage: Json = {}
        self.ending: str | None = None
        self._texts: dict[str, list[str]] = defaultdict(list)
        self._details: list[Json] = []
        self._calls: list[_Call] = []
        self._by_index: dict[object, _Call] = {}

    def take(self, delta: Json, hear: Hear) -> None:
        for name in ("content", "refusal", *_REASONING):
            if isinstance(piece := delta.get(name), str):
                self._texts[name].append(piece)
                if piece:
                    hear(piece if name == "content" else "")
        self._details += delta.get("reasoning_details") or ()
        for part in delta.get("tool_calls") or ():
            self._take_call(part)
            hear("")

    def _take_call(self, part: Json) -> None:
        """Some servers give every call the same index, or none."""
        call, function = self._by_index.get(part.get("index")), part.get("function") or {}
        if call is None or (function.get("name") and call.name and (part.get("id") or "?") != call.id):
            self._calls.append(call := _Call())
            self._by_index[part.get("index")] = call
        call.id, call.name = call.id or part.get("id") or "", call.name or function.get("name") or ""
        written = function.get("arguments") or ""
        call.pieces.append(written if isinstance(written, str) else dumped(written).decode())
        call.extra |= {name: part[name] for name in ("extra_content",) if name in part}

    def reply(self) -> Replied:
        texts = {name: "".join(pieces) for name, pieces in self._texts.items()}
        if self.ending == "content_filter" or texts.get("refusal"):
            raise refusal()
        if self.ending in (None, "error", "insufficient_system_resource"):
            raise failure(None, f"it stopped with {self.ending}") if self.ending else cut_short()
        own: Json = {name: texts[name] for name in _REASONING if name in texts}
        own |= {"reasoning_details": self._details} if self._details else {}
        extras = [call.extra for call in self._calls]
        cached = (self.usage.get("prompt_tokens_details") or {}).get("cached_tokens")
        counts = (
            self.usage.get("prompt_tokens"),
            cached or self.usage.get("prompt_cache_hit_tokens"),
            self.usage.get("completion_tokens"),
        )
        return Replied(
            texts.get("content", ""),
            tuple(call_of(call.id, call.name, "".join(call.pieces)) for call in self._calls),
            "too long" if self.ending == "length" else "whole",
            usage_of(*counts),
            native={"message": own, "calls": extras} if own or any(extras) else {},
        )


def items(endpoint: Endpoint, message: Message, is_recent: bool) -> Iterator[Json]:
    if not isinstance(given := message.body, Input):
        yield _reply(endpoint, given)
        return
    for result in given.results:
        content = (result.text or NOTHING) + _NO_IMAGES * len(result.images)
        yield {"role": "tool", "tool_call_id": result.id, "content": content}
    if given.texts:
        yield {"role": "user", "content": "\n\n".join(given.texts)}


def _reply(endpoint: Endpoint, reply: Replied) -> Json:
    native = reply.native if reply.source == source_of(endpoint) else {}
    # DeepSeek wants the field even on what another model has written.
    own = ({"reasoning_content": ""} if "deepseek" in endpoint.model.lower() else {}) | native.get(
        "message", {}
    )
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": name_in(call), "arguments": dumped(call.arguments).decode()},
            **(native["calls"][at] if native else {}),
        }
        for at, call in enumerate(reply.calls)
    ]
    content = {"content": reply.text, "tool_calls": calls} if calls else {"content": reply.text or NOTHING}
    return {"role": "assistant", **content, **own}
