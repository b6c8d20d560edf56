"""Implements the Chat Completions format, which OpenAI-compatible servers speak."""

import re
from collections import defaultdict
from collections.abc import AsyncIterable, Iterator
from dataclasses import dataclass, field

from orkas_host.engine.events import Replied
from orkas_host.engine.model import Input, Message, Request, TextCallback
from orkas_host.providers import wire
from orkas_host.providers.endpoints import Endpoint
from orkas_host.providers.failures import cut_off_error, provider_error, refusal_error
from orkas_host.providers.wire import CACHE_MARKER, EMPTY_TEXT, Json, ModelLimits, json_bytes

SDK = "openai"
PATH = "/chat/completions"
MESSAGES_FIELD = "messages"

_REASONING = ("reasoning_content", "reasoning")
_OPENAI_REASONER = re.compile(r"(^|/)(gpt-[5-9]|o\d)")
_STREAMED_DETAILS = {"reasoning.text": "text", "reasoning.summary": "summary"}
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
"""Gemini refuses a tool call without a signature, and takes this one for a call that it has not made."""
_NO_IMAGES = "\n[An image is left out, since this provider's format has no place for it.]"


@dataclass
class _PartialCall:
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)
    """Gemini signs its reasoning here."""


def headers(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"}


def request_fields(endpoint: Endpoint, limits: ModelLimits, request: Request) -> Json:
    briefing = request.briefing
    body: Json = {"model": endpoint.model, "stream": True, "stream_options": {"include_usage": True}}
    if briefing.tools:
        body["tools"] = [
            {
                "type": "function",
                "function": {"name": tool.name, "description": tool.description, "parameters": tool.schema},
            }
            for tool in briefing.tools
        ]
    if request.cap:
        cap = "max_completion_tokens" if _OPENAI_REASONER.search(endpoint.model) else "max_tokens"
        body[cap] = request.cap
        if briefing.tools:
            body["tool_choice"] = "none"
    if briefing.system:
        body[MESSAGES_FIELD] = [_with_cache_marker(endpoint, {"role": "system", "content": briefing.system})]
    return body


async def read_reply(chunks: AsyncIterable[Json], on_text: TextCallback) -> Replied:
    builder = _ReplyBuilder()
    async for chunk in chunks:
        builder.usage = chunk.get("usage") or builder.usage
        for choice in chunk.get("choices") or ():
            builder.add_delta(choice.get("delta") or {}, on_text)
            builder.finish_reason = choice.get("finish_reason") or builder.finish_reason
    return builder.reply()


class _ReplyBuilder:
    def __init__(self) -> None:
        self.usage: Json = {}
        self.finish_reason: str | None = None
        self._texts: dict[str, list[str]] = defaultdict(list)
        self._details: list[Json] = []
        self._calls: list[_PartialCall] = []
        self._by_index: dict[object, _PartialCall] = {}

    def add_delta(self, delta: Json, on_text: TextCallback) -> None:
        for name in ("content", "refusal", *_REASONING):
            if isinstance(piece := delta.get(name), str):
                self._texts[name].append(piece)
                if piece:
                    on_text(piece if name == "content" else "")
        self._details += delta.get("reasoning_details") or ()
        for part in delta.get("tool_calls") or ():
            self._add_call_delta(part)
            on_text("")

    def _add_call_delta(self, part: Json) -> None:
        """Add a piece of a tool call. Some servers give every call the same index, or none."""
        call, function = self._by_index.get(part.get("index")), part.get("function") or {}
        if call is None or (function.get("name") and call.name and (part.get("id") or "?") != call.id):
            self._calls.append(call := _PartialCall())
            self._by_index[part.get("index")] = call
        call.id, call.name = call.id or part.get("id") or "", call.name or function.get("name") or ""
        piece = function.get("arguments") or ""
        call.pieces.append(piece if isinstance(piece, str) else json_bytes(piece).decode())
        if "extra_content" in part:
            call.extra["extra_content"] = part["extra_content"]

    def reply(self) -> Replied:
        texts = {name: "".join(pieces) for name, pieces in self._texts.items()}
        if self.finish_reason == "content_filter" or texts.get("refusal"):
            raise refusal_error()
        if self.finish_reason is None:
            raise cut_off_error()
        if self.finish_reason in ("error", "insufficient_system_resource"):
            raise provider_error(None, f"it stopped with {self.finish_reason}")
        reasoning: Json = {name: texts[name] for name in _REASONING if name in texts}
        reasoning |= {"reasoning_details": _merged_details(self._details)} if self._details else {}
        extras = [call.extra for call in self._calls]
        usage = self.usage
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
        cached = cached or usage.get("prompt_cache_hit_tokens")
        return Replied(
            texts.get("content", ""),
            tuple(wire.parse_call(call.id, call.name, "".join(call.pieces)) for call in self._calls),
            "too long" if self.finish_reason == "length" else "whole",
            wire.usage_from(usage.get("prompt_tokens"), cached, usage.get("completion_tokens")),
            native={"message": reasoning, "calls": extras} if reasoning or any(extras) else {},
        )


def _merged_details(fragments: list[Json]) -> list[Json]:
    """Join OpenRouter's fragments into the blocks that were signed. Some streams give every block index 0."""
    blocks: list[list[Json]] = []
    by_index: dict[object, list[Json]] = {}
    for fragment in fragments:
        block = by_index.get(index := fragment.get("index"))
        if not (block and _continues(block[-1], fragment)):
            blocks.append(block := [])
            by_index[index] = block
        block.append(fragment)
    return [*map(_joined, blocks)]


def _continues(last: Json, fragment: Json) -> bool:
    is_after_signature = last.get("signature") and fragment.get("text")
    return fragment.get("type") == last.get("type") in _STREAMED_DETAILS and not is_after_signature


def _joined(block: list[Json]) -> Json:
    merged = block[0] | {key: value for each in block for key, value in each.items() if value}
    if name := _STREAMED_DETAILS.get(merged.get("type", "")):
        merged[name] = "".join(each.get(name) or "" for each in block)
    return merged


def encode_message(endpoint: Endpoint, message: Message, is_recent: bool) -> Iterator[Json]:
    if not isinstance(given := message.body, Input):
        yield _encode_reply(endpoint, given, wire.native_parts(endpoint, message))
        return
    *others, last = _encode_input(given)
    yield from (*others, _with_cache_marker(endpoint, last) if is_recent else last)


def _encode_input(given: Input) -> Iterator[Json]:
    for result in given.results:
        content = (result.text or EMPTY_TEXT) + _NO_IMAGES * len(result.images)
        yield {"role": "tool", "tool_call_id": result.id, "content": content}
    if given.texts:
        yield {"role": "user", "content": "\n\n".join(given.texts)}


def _with_cache_marker(endpoint: Endpoint, message: Json) -> Json:
    """Behind a gateway such as OpenRouter, Claude caches only what is marked. Other models need no marker."""
    if "anthropic/" not in endpoint.model or not message["content"].strip():
        return message
    return message | {"content": [{"type": "text", "text": message["content"], **CACHE_MARKER}]}


def _encode_reply(endpoint: Endpoint, reply: Replied, native: Json) -> Json:
    # DeepSeek wants the field even on what another model has written.
    required = {"reasoning_content": ""} if "deepseek" in endpoint.model.lower() else {}
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": wire.safe_tool_name(call), "arguments": json_bytes(call.arguments).decode()},
            **(native["calls"][index] if native else {}),
        }
        for index, call in enumerate(reply.calls)
    ]
    if calls and "gemini" in endpoint.model.lower() and "reasoning_details" not in native.get("message", {}):
        calls[0] = _UNSIGNED | calls[0]
    content = {"content": reply.text, "tool_calls": calls} if calls else {"content": reply.text or EMPTY_TEXT}
    return {"role": "assistant", **content, **required, **native.get("message", {})}
