"""The service is killed at each boundary of a turn: in the middle of writing an event, and right after it."""

import sys
from contextlib import suppress
from pathlib import Path

import anyio
import pytest

from orkas_host.agent.conversations import Order
from orkas_host.app.host import Host
from orkas_host.base.errors import OrkasError
from orkas_host.client import requests
from orkas_host.conversations.store import ConversationStore
from orkas_host.engine.events import UNKNOWN, Asked, Finished, Returned, Running, Told
from orkas_host.operations.conversations import ConversationClient
from orkas_host.safety.permissions.approvals import Approvals
from support.calls import pending
from support.machine import wait_until
from support.providers import Say

DYING = Path(__file__).parents[1] / "support/dying.py"
TURN = """told began briefed stepped replied running touched returned running checkpointed returned
asked answered running returned stepped replied finished"""
CALLS = [
    ("read_file", {"path": "old"}),
    ("bash", {"command": "echo plain >> ran"}),
    ("bash", {"command": "echo asked >> ran; rm old"}),
]


def allowing(machine):
    def hear(event):
        if isinstance(event, Asked) and Approvals(machine.folders).has_caller(event.request):
            Approvals(machine.folders).answer(event.request, "once")
        return isinstance(event, Finished)

    return hear


async def go_on(machine, id):
    async with Host(machine.folders) as host:
        sent = await host.conversations.send(Order("", id, environment=machine.env))
        with host.conversations.following(id, sent.since) as events:
            while not allowing(machine)(await anext(events)):
                pass


@pytest.mark.parametrize("when", ["during", "after"])
@pytest.mark.parametrize("number", range(1, len(TURN.split()) + 1))
def test_a_turn_is_finished_after_a_kill_and_no_call_is_repeated(machine, provider, number, when):
    provider.add_to(machine, "openai")
    provider.otherwise = lambda body: Say("Done.") if len(body["messages"]) > 2 else Say("Now.", CALLS)
    (machine.workspace / "old").write_text("old")
    store, talk = (
        ConversationStore(machine.folders),
        ConversationClient(machine.folders, None, machine.workspace),
    )
    with machine.start(sys.executable, DYING, number, when, *machine.folders) as service:
        wait_until(lambda: requests.status(machine.folders))
        with suppress(OrkasError):
            since = talk.send("Go")
            if service.poll() is None:
                talk.follow(since, allowing(machine))
        assert service.wait() == -9
    [id] = store.ids()
    logged = [*store.events(id)]
    assert [each.type for each in logged[1:]] == TURN.split()[: number - (when == "during")]
    if len(logged) == 1:
        assert talk.conversation is None  # The message was never acknowledged.
        return

    anyio.run(go_on, machine, id)

    events = [*store.events(id)]
    assert (events[: len(logged)], events[-1], pending(machine)) == (logged, Finished("done", "Done."), [])
    assert [each for each in events if isinstance(each, Told)] == [Told("Go")]
    started = [each.id for each in events if isinstance(each, Running)]
    results = [each for each in events if isinstance(each, Returned)]
    assert started == [each.id for each in results]
    was_running = [each.id for each in logged if isinstance(each, Running)][
        sum(isinstance(each, Returned) for each in logged) :
    ]
    assert [each.id for each in results if each.text == UNKNOWN] == was_running
    ran = (machine.workspace / "ran").read_text().split()
    sure = [word for word, result in zip(("plain", "asked"), results[1:], strict=True) if not result.is_error]
    assert (len(ran) == len(set(ran)), set(sure) <= set(ran)) == (True, True)
