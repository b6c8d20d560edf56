"""Four dispatches in one reply, beside one, and beside the same four in a row."""

import json
import os
import statistics
import tempfile
import time
from pathlib import Path

from engine import Model, run_against
from orkas_host.api import Folders, Host, Order, events
from orkas_host.conversations.store import ConversationStore
from orkas_host.groupchat.members import Member
from orkas_host.operations import member_changes
from orkas_host.providers.endpoints import Endpoint, Endpoints
from orkas_host.safety.vault.store import Vault

ROUNDS = 9
THINKING_SECONDS = 0.25
MEMBERS = ("a", "b", "c", "d")


class Team(Model):
    """The commander answers at once, with the replies that the prompt lists. A member thinks, twice."""

    def do_POST(self):  # noqa: N802
        system, prompt, *later = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        step = sum(each["role"] == "assistant" for each in later)
        if "in the group chat" in system["content"]:
            time.sleep(THINKING_SECONDS)
            calls = [("bash", {"command": "echo done"})] * (not step)
        else:
            calls = [
                ("dispatch_to", {"agent": name, "task": "Go"})
                for name in [*prompt["content"].split(), ""][step]
            ]
        parts = [
            {"index": index, "function": {"name": tool, "arguments": json.dumps(arguments)}}
            for index, (tool, arguments) in enumerate(calls)
        ]
        choice = {"delta": {"content": "Done.", "tool_calls": parts}, "finish_reason": "stop"}
        self._send(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())


async def measure(url):
    times = {"a": [], "abcd": [], "a b c d": []}
    with tempfile.TemporaryDirectory() as root:
        folders, environment = Folders.under(Path(root, "orkas")), {"HOME": root, "PATH": os.defpath}
        (workspace := Path(root, "work")).mkdir()
        Endpoints(Vault(folders, environment)).add(Endpoint("bench", "openai", "model", url, window=10**6))
        for name in MEMBERS:
            member_changes.create(folders, Member(name, "Work."))
        async with Host(folders) as host:
            for prompt in [*times] * (ROUNDS + 1):
                start = time.perf_counter()
                id, ending = await host.conversations.ask(
                    Order(prompt, None, workspace, environment=environment)
                )
                times[prompt].append(time.perf_counter() - start)
                results = [
                    each
                    for each in ConversationStore(folders).events(id)
                    if isinstance(each, events.Returned)
                ]
                assert ending.status == "done", ending
                assert [each.is_error for each in results] == [False] * 2 * len(prompt.replace(" ", "")), (
                    results
                )
    one, four, in_a_row = (statistics.median(each[1:]) * 1000 for each in times.values())
    print(f"One dispatch {one:.0f} ms, four side by side {four:.0f} ms: {four / one:.2f} (target 1.3)")
    print(f"Four in a row {in_a_row:.0f} ms: {in_a_row / one:.2f}")


if __name__ == "__main__":
    os.environ.clear()
    run_against(Team, measure)
