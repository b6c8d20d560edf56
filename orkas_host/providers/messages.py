"""Anthropic's Messages format."""

from collections import defaultdict
from collections.abc import AsyncIterable, Iterator
from typing import Any

from orkas_host.engine.events import Replied, Returned, ToolCall
from orkas_host.engine.model import Hear, Input, Message, Request
from orkas_host.providers.endpoints import Endpoint
from orkas_host.providers.failures import cut_short, refusal
from orkas_host.providers.wire import (
    NOTHING,
    Json,
    ModelLimits,
    call_of,
    dumped,
    name_in,
    plain,
    source_of,
    usage_of,
    without_loose_reasoning,
)

SDK = "anthropic"
PATH = "/v1/messages"
LIST = "messages"
MIN_OUTPUT = 1024

_CACHE = {"cache_control": {"type": "ephemeral"}}
_REASONING = ("thinking", "redacted_thinking")
_DELTAS = ("text", "thinking", "signature", "partial_json")


def fields(endpoint: Endpoint, limits: ModelLimits, request: Request) -> Json:
    briefing = request.briefing
    room = max(limits.window - request.tokens, MIN_OUTPUT)
    body: Json = {
        "model": endpoint.model,
        "stream": True,
        "max_tokens": min(request.cap or room, limits.output),
    }
    if briefing.system:
        body["system"] = [{"type": "text", "text": briefing.system, **_CACHE}]
    if briefing.tools:
        body["tools"] = [
            {"name": each.name, "description": each.description, "input_schema": each.schema}
            for each in briefing.tools
        ]
        body |= {"tool_choice": {"type": "none"}} if request.cap else {}
    return body


async def read(chunks: AsyncIterable[Json], hear: Hear) -> Replied:
    blocks: dict[int, Json] = {}
    pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
    usage: Json = {}
    stop = None
    async for chunk in chunks:
        match chunk:
            case {"type": "message_start", "message": {"usage": dict(counts)}}:
                usage |= counts
            case {"type": "content_block_start", "index": at, "content_block": block}:
                blocks[at] = block
                hear(block.get("text", ""))
            case {"type": "content_block_delta", "index": at, "delta": delta}:
                for name in delta.keys() & _DELTAS:
                    pieces[at, name].append(delta[name])
                hear(delta.get("text", ""))
            case {"type": "message_delta", "delta": delta}:
                stop = delta.get("stop_reason") or stop
                usage |= {name: count for name, count in (chunk.get("usage") or {}).items() if count}
    if stop in (None, "refusal"):
        raise refusal() if stop else cut_short()
    for (at, name), parts in pieces.items():
        blocks[at][name] = (blocks[at].get(name) or "") + "".join(parts)
    return _reply([*blocks.values()], stop in ("max_tokens", "model_context_window_exceeded"), usage)


def _reply(blocks: list[Json], is_too_long: bool, usage: Json) -> Replied:
    calls = tuple(_taken_call(block) for block in blocks if block["type"] == "tool_use")
    fresh, written, cached, output = (
        usage.get(f"{name}_tokens") or 0
        for name in ("input", "cache_creation_input", "cache_read_input", "output")
    )
    kept = without_loose_reasoning([each for each in blocks if each.get("text", "-").strip()], _REASONING)
    has_reasoning = not is_too_long and any(block["type"] in _REASONING for block in kept)
    return Replied(
        "".join(block["text"] for block in blocks if block["type"] == "text"),
        calls,
        "too long" if is_too_long else "whole",
        usage_of(fresh + written + cached, cached, output),
        native={"content": kept} if has_reasoning else {},
    )


def _taken_call(block: Json) -> ToolCall:
    written = block.pop("partial_json", "") or dumped(block.get("input") or {}).decode()
    call = call_of(block.get("id"), block["name"], written)
    block["input"] = call.arguments
    return call


def items(endpoint: Endpoint, message: Message, is_recent: bool) -> Iterator[Json]:
    """The last request's end is marked too, since a long step puts it out of the cache's reach."""
    if isinstance(given := message.body, Input):
        *others, last = (*map(_result, given.results), *map(_text, given.texts))
        yield {"role": "user", "content": [*others, last | _CACHE if is_recent else last]}
        return
    uses = [
        {"type": "tool_use", "id": plain(call.id), "name": name_in(call), "input": call.arguments}
        for call in given.calls
    ]
    content = [*([_text(given.text)] if given.text.strip() or not uses else []), *uses]
    # Claude's signatures cover all that came before, and a request with a void one is refused.
    is_void = message.is_rebased and "claude" in endpoint.model
    if given.native and given.source == source_of(endpoint) and not is_void:
        fresh = iter(uses)
        content = [next(fresh) if each["type"] == "tool_use" else each for each in given.native["content"]]
    yield {"role": "assistant", "content": content}


def _result(result: Returned) -> Json:
    images = [
        {"type": "image", "source": {"type": "base64", "media_type": each.media_type, "data": each.base64}}
        for each in result.images
    ]
    content = [_text(result.text), *images]
    return {
        "type": "tool_result",
        "tool_use_id": plain(result.id),
        "content": content,
        "is_error": result.is_error,
    }


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text if text.strip() else NOTHING}
