"""The engine's cost per step as a conversation grows, beside the bare SDK's, and parallel reads."""

import json
import multiprocessing
import os
import statistics
import tempfile
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path

import anyio
import psutil

from orkas_host.api import Folders, Host, Order, Signature, events
from orkas_host.providers.endpoints import Endpoint, Endpoints
from orkas_host.safety.vault.store import Vault

STEPS = 1025
UNLIMITED = {"budget": {"steps": 10**9, "tokens": 10**12}}
ROUNDS = 5
SAMPLE = 25
"""Steps on each side of the 100th and the 1,000th."""
RESULT = "word " * 100
SLOW_SECONDS = 0.5
LOOK = Signature("look", "Looks.", {"at": {"type": "integer"}}, ("at",), read_only=True)


class Model(BaseHTTPRequestHandler):
    """It answers at once, unread. The key says how many steps to make, of how many calls."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1
    step = 0

    def log_message(self, *_):
        pass

    def do_GET(self):
        self._send(b"{}")

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        steps, width = map(int, (self.headers["x-api-key"] or self.headers["Authorization"][7:]).split("x"))
        self.step += 1  # One connection is one turn.
        calls = [(f"c{self.step}_{n}", json.dumps({"at": self.step * width + n})) for n in range(width)]
        wire = messages if self.path.endswith("/messages") else completions
        chunks = wire(calls if self.step <= steps else [])
        self._send("".join(f"event: message\ndata: {json.dumps(each)}\n\n" for each in chunks).encode())

    def _send(self, data):
        self.send_response(200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


def messages(calls):
    for index, (id, arguments) in enumerate(calls):
        block = {"type": "tool_use", "id": id, "name": "bench__look", "input": json.loads(arguments)}
        yield {"type": "content_block_start", "index": index, "content_block": block}
    yield {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}


def completions(calls):
    parts = [
        {"index": index, "id": id, "function": {"name": "bench__look", "arguments": arguments}}
        for index, (id, arguments) in enumerate(calls)
    ]
    yield {"choices": [{"delta": {"tool_calls": parts}, "finish_reason": "stop"}]}


async def our_steps(url, api, steps, width, look):
    """The seconds that each step takes, with the log, the policy and the audit on."""
    starts = []

    def bench(scope, _config):
        scope.tool(LOOK, look)
        scope.on_event(lambda event: isinstance(event, events.Stepped) and starts.append(time.perf_counter()))

    with tempfile.TemporaryDirectory() as root:
        folders, environment = Folders.under(Path(root, "orkas")), {"HOME": root, "PATH": os.defpath}
        endpoint = Endpoint("bench", api, "model", url, key=f"{steps}x{width}", window=10**7)
        Endpoints(Vault(folders, environment)).add(endpoint)
        async with Host(folders) as host:
            await host.use(bench)
            _, ending = await host.conversations.ask(
                Order("Go", workspace=Path(root), environment=environment, rows=UNLIMITED)
            )
    assert (ending.status, len(starts)) == ("done", steps + 1), ending
    return [later - earlier for earlier, later in pairwise(starts)]


async def bare_steps(url):
    """The loop of the SDK's own examples, which logs and checks nothing."""
    from openai import AsyncOpenAI

    history, times = [{"role": "user", "content": "Go"}], []
    async with AsyncOpenAI(api_key=f"{STEPS}x1", base_url=url) as client:
        for _ in range(STEPS):
            start = time.perf_counter()
            async for chunk in await client.chat.completions.create(
                model="model", messages=history, stream=True
            ):
                [call] = chunk.choices[0].delta.tool_calls
            made = {"id": call.id, "type": "function", "function": call.function.to_dict()}
            history.append({"role": "assistant", "tool_calls": [made]})
            history.append({"role": "tool", "tool_call_id": call.id, "content": RESULT})
            times.append(time.perf_counter() - start)
    return times


def report_growth(label, rounds):
    early, late = (
        statistics.median(time for times in rounds for time in times[at - SAMPLE : at + SAMPLE]) * 1000
        for at in (100, 1000)
    )
    print(f"{label:<28} step 100: {early:6.2f} ms   step 1,000: {late:7.2f} ms   ratio {late / early:.2f}")


async def measure(url):
    async def quick(at):
        return RESULT

    def slow(at):
        time.sleep(SLOW_SECONDS)
        return RESULT

    for api in ("anthropic", "openai"):
        report_growth(
            f"orkas, {api} (target 2)", [await our_steps(url, api, STEPS, 1, quick) for _ in range(ROUNDS)]
        )
    print(f"Memory after that: {psutil.Process().memory_info().rss >> 20} MB")
    one, eight = [statistics.median(await our_steps(url, "openai", 5, width, slow)) for width in (1, 8)]
    print(f"One slow read {one * 1000:.0f} ms, eight {eight * 1000:.0f} ms: {eight / one:.2f} (target 1.3)")
    report_growth("The bare openai SDK", [await bare_steps(url)])


def run_against(model, measure):
    with ThreadingHTTPServer(("127.0.0.1", 0), model) as server:
        (serving := multiprocessing.get_context("fork").Process(target=server.serve_forever)).start()
        try:
            anyio.run(measure, f"http://127.0.0.1:{server.server_port}")
        finally:
            serving.kill()


if __name__ == "__main__":
    run_against(Model, measure)
