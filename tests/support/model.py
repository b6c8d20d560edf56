"""A model endpoint that makes the calls of a script, in each agent's wire format, and then finishes."""

import json
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.servers import in_thread

LAST_WORDS = "ALL DONE"


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.refuses = False
        self._calls = {}

    def script(self, *calls):
        """Each is the end of a tool's name, and its arguments."""
        first = len(self.requests) * 100
        self._calls = {f"call_{first + number:06}": call for number, call in enumerate(calls)}

    def next_call(self, body, tools):
        """Agents also ask for titles and summaries, so it goes by what a request holds."""
        for id, (ending, arguments) in self._calls.items():
            if id not in body:
                exact_first = sorted(tools, key=lambda tool: tool["name"] != ending)
                return next(
                    ((id, tool, arguments) for tool in exact_first if tool["name"].endswith(ending)), None
                )
        return None

    @property
    def heard(self):
        return "\n".join(self.requests)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.requests.append(body)
        wire = next(
            (each for ending, each in WIRES.items() if self.path.partition("?")[0].endswith(ending)), None
        )
        if wire is None or self.server.refuses:
            self.send_response(400)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            error = {"type": "invalid_request_error", "code": 400, "message": "The model refuses"}
            self.wfile.write(json.dumps({"error": error}).encode())
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        with suppress(ConnectionError):
            for event in wire(json.loads(body), lambda tools: self.server.next_call(body, tools)):
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())


def anthropic(request, choose):
    call, usage = choose(request.get("tools", [])), {"input_tokens": 10, "output_tokens": 2}
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": LAST_WORDS}
    if call:
        block = {"type": "tool_use", "id": call[0], "name": call[1]["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[2])}
    message = {
        "id": f"msg_{call and call[0]}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
    }
    yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": "tool_use" if call else "end_turn"},
        "usage": usage,
    }
    yield {"type": "message_stop"}


def openai_responses(request, choose):
    offered = [
        *request.get("tools", []),
        *(tool for item in request["input"] for tool in item.get("tools", [])),
    ]
    nested = [tool | {"namespace": group["name"]} for group in offered for tool in group.get("tools", [])]
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": LAST_WORDS}]}
    if call := choose([tool for tool in (*offered, *nested) if tool["type"] == "function"]):
        names = {key: call[1][key] for key in ("name", "namespace") if key in call[1]}
        item = {"type": "function_call", "call_id": call[0], "arguments": json.dumps(call[2]), **names}
    usage = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
    yield {"type": "response.created", "response": {"id": "response"}}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": "response", "usage": usage}}


def openai_chat(request, choose):
    delta = {"role": "assistant", "content": LAST_WORDS}
    if call := choose([tool["function"] for tool in request.get("tools", [])]):
        function = {"name": call[1]["name"], "arguments": json.dumps(call[2])}
        delta = {
            "role": "assistant",
            "tool_calls": [{"index": 0, "id": call[0], "type": "function", "function": function}],
        }
    yield {"id": "chat", "choices": [{"index": 0, "delta": delta}]}
    ending = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}
    yield {"id": "chat", "choices": [ending], "usage": {"prompt_tokens": 10, "completion_tokens": 2}}


def gemini(request, choose):
    part = {"text": LAST_WORDS}
    if call := choose(
        [tool for group in request.get("tools", []) for tool in group.get("functionDeclarations", [])]
    ):
        part = {"functionCall": {"id": call[0], "name": call[1]["name"], "args": call[2]}}
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 2, "totalTokenCount": 12}
    yield {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": usage,
    }


WIRES = {
    "/messages": anthropic,
    "/responses": openai_responses,
    "/completions": openai_chat,
    ":streamGenerateContent": gemini,
}


@contextmanager
def serving():
    with in_thread(Model()) as model:
        yield model
