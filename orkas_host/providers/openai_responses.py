"""Implements OpenAI's Responses format, without which its own models cannot both reason and call tools."""

from collections.abc import AsyncIterable, Iterator

from orkas_host.engine.events import Replied, Returned, ToolCall
from orkas_host.engine.model import Input, Message, Request, TextCallback
from orkas_host.providers import wire
from orkas_host.providers.endpoints import Endpoint
from orkas_host.providers.failures import cut_off_error, provider_error, refusal_error
from orkas_host.providers.wire import EMPTY_TEXT, Json, ModelLimits, json_bytes

SDK = "openai"
PATH = "/responses"
MESSAGES_FIELD = "input"


def headers(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"}


def request_fields(endpoint: Endpoint, limits: ModelLimits, request: Request) -> Json:
    """Nothing is stored at OpenAI, so reasoning travels in the conversation, encrypted."""
    body: Json = {
        "model": endpoint.model,
        "stream": True,
        "store": False,
        "instructions": request.briefing.system,
        "tools": [
            {
                "type": "function",
                "name": each.name,
                "description": each.description,
                "parameters": each.schema,
                "strict": False,
            }
            for each in request.briefing.tools
        ],
    }
    if not endpoint.model.startswith(("gpt-3", "gpt-4")):
        body["include"] = ["reasoning.encrypted_content"]
    if request.cap:
        body |= {"max_output_tokens": request.cap, "tool_choice": "none"}
    return body


async def read_reply(chunks: AsyncIterable[Json], on_text: TextCallback) -> Replied:
    output: list[Json] = []
    final = None
    async for chunk in chunks:
        match chunk:
            case {"type": "response.output_text.delta", "delta": str(piece)}:
                on_text(piece)
            case {"type": "response.output_item.added"}:
                on_text("")
            case {"type": "response.output_item.done", "item": dict(item)}:
                output.append(item)
            case {"type": "response.completed" | "response.incomplete", "response": dict(response)}:
                final = response
            case {"type": "response.failed", "response": error} | ({"type": "error"} as error):
                raise provider_error(None, {"error": error.get("error") or error})
    if final is None:
        raise cut_off_error()
    return _build_reply(output, final)


def _build_reply(output: list[Json], response: Json) -> Replied:
    parts = [part for item in output if item["type"] == "message" for part in item["content"]]
    reason = (response.get("incomplete_details") or {}).get("reason")
    if reason == "content_filter" or any(part["type"] == "refusal" for part in parts):
        raise refusal_error()
    calls = (each for each in output if each["type"] == "function_call")
    usage = response.get("usage") or {}
    cached = (usage.get("input_tokens_details") or {}).get("cached_tokens")
    # Reasoning can be sent back only if it is encrypted and whole. A message's `phase` is kept in any case.
    has_reasoning = not reason and any(each.get("encrypted_content") for each in output)
    kept = wire.without_trailing_reasoning(output, ("reasoning",))
    if not has_reasoning:
        kept = [_without_id(each) for each in output if each["type"] in ("message", "function_call")]
    is_needed = any(each.get("encrypted_content") or each.get("phase") for each in kept)
    return Replied(
        "".join(part.get("text", "") for part in parts),
        tuple(wire.parse_call(each["call_id"], each["name"], each["arguments"]) for each in calls),
        "too long" if reason else "whole",
        wire.usage_from(usage.get("input_tokens"), cached, usage.get("output_tokens")),
        native={"output": kept} if is_needed else {},
    )


def _without_id(item: Json) -> Json:
    """An item's id ties it to the reasoning before it, without which it is refused."""
    if item["type"] == "function_call":
        return {"type": "function_call"}
    text = "".join(part.get("text", "") for part in item["content"]) or EMPTY_TEXT
    phase = {"phase": item["phase"]} if item.get("phase") else {}
    return {"type": "message", "role": "assistant", "content": text, **phase}


def encode_message(endpoint: Endpoint, message: Message, is_recent: bool) -> Iterator[Json]:
    if isinstance(given := message.body, Input):
        yield from map(_encode_result, given.results)
        yield from ({"role": "user", "content": text} for text in given.texts)
    elif native := wire.native_parts(endpoint, message):
        calls = map(_encode_call, given.calls)
        for item in native["output"]:
            yield item | next(calls) if item["type"] == "function_call" else item
    else:
        if given.text or not given.calls:
            yield {"role": "assistant", "content": given.text or EMPTY_TEXT}
        yield from map(_encode_call, given.calls)


def _encode_call(call: ToolCall) -> Json:
    name, arguments = wire.safe_tool_name(call), json_bytes(call.arguments).decode()
    return {"type": "function_call", "call_id": call.id, "name": name, "arguments": arguments}


def _encode_result(result: Returned) -> Json:
    images = [
        {"type": "input_image", "image_url": f"data:{each.media_type};base64,{each.base64}"}
        for each in result.images
    ]
    output = [{"type": "input_text", "text": result.text}, *images] if images else result.text
    return {"type": "function_call_output", "call_id": result.id, "output": output}
