"""A provider on loopback that speaks each wire format, follows a script, and checks its input."""

import hashlib
import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from types import SimpleNamespace

from support.servers import in_thread

USAGE = SimpleNamespace(fresh=7, cached=100, output=5)

_ids = count()


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)
    """Each a tool and its arguments, which may be raw text."""
    thought: str = ""
    ending: str = "whole"
    """Or "too long", or "refused"."""
    cut_after: int | None = None
    """So many events."""
    cleanly: bool = False
    """Whether a stream that is cut still ends as HTTP says."""
    error: dict | None = None
    """Sent where it is cut."""
    gate: threading.Event | None = None
    """Waited for before the last word."""
    phase: str = ""


@dataclass
class Fail:
    status: int
    message: str = "It has failed"
    code: str = "error"
    headers: dict = field(default_factory=dict)
    body: object = None
    """Sent in the place of the usual one."""


DROP = Fail(0)


def call(tool, /, **arguments):
    return Say(calls=[(tool, arguments)])


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.steps = []
        self.otherwise = lambda _body: Say("Done.")
        self.requests = []
        self.pages = {}
        self.embed = None
        self.embedded = []
        self.faults = []
        self.check = lambda _path, _data: None

    def base_url(self, api):
        return self.url if api == "anthropic" else f"{self.url}/v1"

    def add_to(self, machine, api="anthropic", name="fake", key="dummy-key-0123456789", model="claude-fake"):
        options = ("--api", api, "--model", model, "--base-url", self.base_url(api), "--key-stdin")
        machine.orkas("provider", "add", name, *options, stdin=key)

    @property
    def keys(self):
        return [request.key for request in self.requests]

    def handle_error(self, request, address):
        """A client that is killed resets its connection."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self._json(200 if self.path in self.server.pages else 404, self.server.pages.get(self.path, {}))

    def do_POST(self):
        server, data = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        key = self.headers["x-api-key"] or self.headers["Authorization"].removeprefix("Bearer ")
        if self.path.endswith("/embeddings"):
            return self._embed(key, json.loads(data))
        check, stream = WIRES[self.path]
        body = json.loads(data)
        try:
            assert self.headers["Content-Type"] == "application/json"
            check(body)
            server.check(self.path, data)
        except Exception as error:
            server.faults.append((repr(error), body))
        server.requests.append(SimpleNamespace(key=key, body=body, headers=self.headers))
        step = server.steps.pop(0) if server.steps else server.otherwise(body)
        if step is DROP:
            self.close_connection = True
        elif isinstance(step, Fail):
            error = {"type": step.code, "code": step.code, "message": step.message}
            self._json(step.status, step.body or {"type": "error", "error": error}, step.headers)
        else:
            step = Say(step) if isinstance(step, str) else step
            with suppress(ConnectionError):
                self._stream(step, list(stream(step, body)))
        return None

    def _embed(self, key, body):
        self.server.embedded += body["input"]
        if self.server.embed is None or key == "none":
            return self._json(503, {"error": {"message": "Away"}})
        data = [{"index": at, "embedding": self.server.embed(text)} for at, text in enumerate(body["input"])]
        return self._json(200, {"data": data[::-1]})

    def _stream(self, step, events):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        last_word = json.dumps(_words(step.text)[-1]) if step.gate else None
        for event in [*events[: step.cut_after], *filter(None, [step.error])]:
            if last_word and last_word in json.dumps(event):
                step.gate.wait(60)
            name = f"event: {event['type']}\n" if "type" in event else ""
            data = f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        if step.cut_after is None or step.cleanly or step.error:
            self.wfile.write(b"0\r\n\r\n")
        else:
            self.close_connection = True

    def _json(self, status, body, headers={}):  # noqa: B006
        self.send_response(status)
        data = json.dumps(body).encode()
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)


def _words(text):
    return [word + " " for word in text.split(" ")[:-1]] + text.split(" ")[-1:] if text else []


def _calls(step):
    """Each an id, a tool, and its arguments in two pieces."""
    for tool, arguments in step.calls:
        written = arguments if isinstance(arguments, str) else json.dumps(arguments)
        yield f"toolu_{next(_ids)}", tool, [written[:5], written[5:]]


def _signature(body, before):
    """As Claude's, it covers all that came before."""
    prefix = json.dumps([body.get("system"), body.get("tools"), body["messages"][:before]])
    return hashlib.sha256(prefix.replace(', "cache_control": {"type": "ephemeral"}', "").encode()).hexdigest()


def _check_messages(body):
    assert body["max_tokens"] > 0
    assert json.dumps(body).count('"cache_control"') <= 4
    assert body["messages"][0]["role"] == body["messages"][-1]["role"] == "user"
    used, open_ids = [], []
    for at, message in enumerate(body["messages"]):
        blocks = message["content"]
        assert blocks
        assert [each.get("tool_use_id") for each in blocks[: len(open_ids)]] == open_ids
        assert not any("tool_use_id" in each for each in blocks[len(open_ids) :])
        assert all(each["text"].strip() for each in blocks if each["type"] == "text")
        assert all(each["signature"] == _signature(body, at) for each in blocks if each["type"] == "thinking")
        used += (open_ids := [each["id"] for each in blocks if each["type"] == "tool_use"])
    assert len(set(used)) == len(used)


def _messages(step, body):
    blocks = []
    if step.thought:
        deltas = [{"thinking": step.thought}, {"signature": _signature(body, len(body["messages"]))}]
        blocks.append(({"type": "thinking", "thinking": ""}, deltas))
    if step.text:
        blocks.append(({"type": "text", "text": ""}, [{"text": word} for word in _words(step.text)]))
    for id, tool, pieces in _calls(step):
        blocks.append(
            ({"type": "tool_use", "id": id, "name": tool, "input": {}}, [{"partial_json": p} for p in pieces])
        )
    usage = {"input_tokens": USAGE.fresh, "cache_read_input_tokens": USAGE.cached, "output_tokens": 1}
    yield {"type": "message_start", "message": {"role": "assistant", "content": [], "usage": usage}}
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    stop = {"too long": "max_tokens", "refused": "refusal"}.get(
        step.ending, "tool_use" if step.calls else "end_turn"
    )
    usage = {"output_tokens": USAGE.output, "input_tokens": None}
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
    yield {"type": "message_stop"}


def _check_completions(body):
    open_ids = []
    assert json.dumps(body).count('"cache_control"') <= (4 if "claude" in body["model"] else 0)
    for at, message in enumerate(body["messages"]):
        for block in message.get("reasoning_details", ()):
            assert block["signature"] == _gateway_signature(body, at, block["text"])
        assert message.get("tool_call_id") == (open_ids.pop(0) if open_ids else None)
        if calls := message.get("tool_calls"):
            assert all(isinstance(json.loads(each["function"]["arguments"]), dict) for each in calls)
            assert "deepseek" not in body["model"] or "reasoning_content" in message
            assert "gemini" not in body["model"] or calls[0]["extra_content"]["google"]["thought_signature"]
            open_ids = [each["id"] for each in calls]
    assert not open_ids
    assert message["role"] != "assistant"


def _gateway_signature(body, before, thought):
    texts = (each["content"] for each in body["messages"][:before])
    plain = [each[0]["text"] if isinstance(each, list) else each for each in texts]
    return hashlib.sha256(json.dumps([plain, thought]).encode()).hexdigest()


def _completions(step, body):
    deltas = [{"role": "assistant", "content": ""}]
    if step.thought and body["model"].startswith("anthropic/"):  # As OpenRouter streams Claude's reasoning.
        signature = _gateway_signature(body, len(body["messages"]), step.thought)
        pieces = [
            *({"text": word, "signature": ""} for word in _words(step.thought)),
            {"signature": signature},
        ]
        deltas += [{"reasoning_details": [{"type": "reasoning.text", "index": 0, **each}]} for each in pieces]
    elif step.thought:
        deltas.append({"reasoning_content": step.thought})
    deltas += [{"content": word} for word in _words(step.text)]
    for index, (id, tool, pieces) in enumerate(_calls(step)):
        deltas.append(
            {"tool_calls": [{"index": index, "id": id, "function": {"name": tool, "arguments": ""}}]}
        )
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": piece}}]} for piece in pieces]
    yield from ({"choices": [{"index": 0, "delta": delta}]} for delta in deltas)
    reason = {"too long": "length", "refused": "content_filter"}.get(step.ending, "stop")
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}
    usage = {"prompt_tokens": USAGE.fresh + USAGE.cached, "completion_tokens": USAGE.output}
    yield {"choices": [], "usage": usage | {"prompt_tokens_details": {"cached_tokens": USAGE.cached}}}
    yield "[DONE]"


def _check_responses(body):
    assert body["store"] is False
    made, answered = (
        [e["call_id"] for e in body["input"] if e.get("type") == f"function_call{end}"]
        for end in ("", "_output")
    )
    assert made == answered
    assert all(each["encrypted_content"] for each in body["input"] if each.get("type") == "reasoning")


def _responses(step, _body):
    items = [{"type": "reasoning", "summary": [], "encrypted_content": step.thought}] if step.thought else []
    if step.text:
        items.append(
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step.text}]}
            | ({"phase": step.phase, "id": "msg_1"} if step.phase else {})
        )
    items += [
        {"type": "function_call", "call_id": id, "name": tool, "arguments": "".join(p)}
        for id, tool, p in _calls(step)
    ]
    yield {"type": "response.created", "response": {}}
    for item in items:
        yield {"type": "response.output_item.added", "item": {"type": item["type"]}}
        if item["type"] == "message":
            yield from ({"type": "response.output_text.delta", "delta": word} for word in _words(step.text))
        yield {"type": "response.output_item.done", "item": item}
    usage = {"input_tokens": USAGE.fresh + USAGE.cached, "output_tokens": USAGE.output}
    response = {"usage": usage | {"input_tokens_details": {"cached_tokens": USAGE.cached}}}
    if reason := {"too long": "max_output_tokens", "refused": "content_filter"}.get(step.ending):
        response["incomplete_details"] = {"reason": reason}
    yield {"type": "response.incomplete" if reason else "response.completed", "response": response}


WIRES = {
    "/v1/messages": (_check_messages, _messages),
    "/v1/chat/completions": (_check_completions, _completions),
    "/v1/responses": (_check_responses, _responses),
}


@contextmanager
def providing():
    with in_thread(Provider()) as provider:
        yield provider
    assert not provider.faults
