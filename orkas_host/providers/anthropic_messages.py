"""Implements Anthropic's Messages format."""

from collections import defaultdict
from collections.abc import AsyncIterable, Iterator

from orkas_host.engine.events import Replied, Returned, ToolCall
from orkas_host.engine.model import Input, Message, Request, TextCallback
from orkas_host.providers import wire
from orkas_host.providers.endpoints import Endpoint
from orkas_host.providers.failures import cut_off_error, refusal_error
from orkas_host.providers.wire import CACHE_MARKER, EMPTY_TEXT, Json, ModelLimits, json_bytes

SDK = "anthropic"
PATH = "/v1/messages"
MESSAGES_FIELD = "messages"
MIN_OUTPUT = 1024

_REASONING = ("thinking", "redacted_thinking")
_DELTAS = ("text", "thinking", "signature", "partial_json")


def headers(key: str) -> dict[str, str]:
    return {"X-Api-Key": key, "anthropic-version": "2023-06-01"}


def request_fields(endpoint: Endpoint, limits: ModelLimits, request: Request) -> Json:
    briefing = request.briefing
    room = max(limits.window - request.tokens, MIN_OUTPUT)
    max_tokens = min(request.cap or room, limits.output)
    body: Json = {"model": endpoint.model, "stream": True, "max_tokens": max_tokens}
    if briefing.system:
        body["system"] = [{"type": "text", "text": briefing.system, **CACHE_MARKER}]
    if briefing.tools:
        body["tools"] = [
            {"name": each.name, "description": each.description, "input_schema": each.schema}
            for each in briefing.tools
        ]
        body |= {"tool_choice": {"type": "none"}} if request.cap else {}
    return body


async def read_reply(chunks: AsyncIterable[Json], on_text: TextCallback) -> Replied:
    blocks: dict[int, Json] = {}
    pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
    usage: Json = {}
    stop = None
    async for chunk in chunks:
        match chunk:
            case {"type": "message_start", "message": {"usage": dict(counts)}}:
                usage |= counts
            case {"type": "content_block_start", "index": index, "content_block": block}:
                blocks[index] = block
                on_text(block.get("text", ""))
            case {"type": "content_block_delta", "index": index, "delta": delta}:
                for name in delta.keys() & _DELTAS:
                    pieces[index, name].append(delta[name])
                on_text(delta.get("text", ""))
            case {"type": "message_delta", "delta": delta}:
                stop = delta.get("stop_reason") or stop
                usage |= {name: count for name, count in (chunk.get("usage") or {}).items() if count}
    if stop in (None, "refusal"):
        raise refusal_error() if stop else cut_off_error()
    for (index, name), parts in pieces.items():
        blocks[index][name] = (blocks[index].get(name) or "") + "".join(parts)
    return _build_reply([*blocks.values()], stop in ("max_tokens", "model_context_window_exceeded"), usage)


def _build_reply(blocks: list[Json], is_too_long: bool, usage: Json) -> Replied:
    calls = tuple(_finish_call(block) for block in blocks if block["type"] == "tool_use")
    fresh, written, cached, output = (
        usage.get(f"{name}_tokens") or 0
        for name in ("input", "cache_creation_input", "cache_read_input", "output")
    )
    kept = wire.without_trailing_reasoning(
        [each for each in blocks if each.get("text", "-").strip()], _REASONING
    )
    has_reasoning = not is_too_long and any(block["type"] in _REASONING for block in kept)
    return Replied(
        "".join(block["text"] for block in blocks if block["type"] == "text"),
        calls,
        "too long" if is_too_long else "whole",
        wire.usage_from(fresh + written + cached, cached, output),
        native={"content": kept} if has_reasoning else {},
    )


def _finish_call(block: Json) -> ToolCall:
    written = block.pop("partial_json", "") or json_bytes(block.get("input") or {}).decode()
    call = wire.parse_call(block.get("id"), block["name"], written)
    block["input"] = call.arguments
    return call


def encode_message(endpoint: Endpoint, message: Message, is_recent: bool) -> Iterator[Json]:
    """Mark each recent input for the cache, which cannot reach back over a long step by itself."""
    if isinstance(given := message.body, Input):
        *others, last = (*map(_encode_result, given.results), *map(_text, given.texts))
        yield {"role": "user", "content": [*others, last | CACHE_MARKER if is_recent else last]}
        return
    uses = [_encode_call(call) for call in given.calls]
    content = [*([_text(given.text)] if given.text.strip() or not uses else []), *uses]
    if native := wire.native_parts(endpoint, message):
        fresh = iter(uses)
        content = [next(fresh) if each["type"] == "tool_use" else each for each in native["content"]]
    yield {"role": "assistant", "content": content}


def _encode_call(call: ToolCall) -> Json:
    id, name = wire.safe_id(call.id), wire.safe_tool_name(call)
    return {"type": "tool_use", "id": id, "name": name, "input": call.arguments}


def _encode_result(result: Returned) -> Json:
    images = [
        {"type": "image", "source": {"type": "base64", "media_type": each.media_type, "data": each.base64}}
        for each in result.images
    ]
    id, content = wire.safe_id(result.id), [_text(result.text), *images]
    return {"type": "tool_result", "tool_use_id": id, "content": content, "is_error": result.is_error}


def _text(text: str) -> Json:
    return {"type": "text", "text": text if text.strip() else EMPTY_TEXT}
