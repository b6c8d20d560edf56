"""The engine in this process, on a model that follows a script."""

from collections import defaultdict
from contextlib import asynccontextmanager
from dataclasses import replace
from inspect import isawaitable
from itertools import count

import anyio

from orkas_host.agent.conversations import Order
from orkas_host.app.host import Host
from orkas_host.conversations.log import read_log
from orkas_host.conversations.store import ConversationStore
from orkas_host.engine.events import Asked, Finished, Replied, Returned, ToolCall
from orkas_host.engine.model import Input
from orkas_host.groupchat.room import Room
from orkas_host.safety.permissions.approvals import Approvals

_ids = count()


def use(tool, /, **arguments):
    return ToolCall(f"call_{next(_ids)}", tool, arguments)


def bash(command, **options):
    return use("bash", command=command, **options)


def is_the_end(event):
    return isinstance(event, Finished) and not event.goes_on


def logged_requests(folders):
    for log in folders.memory.glob("agents/*/reflection.jsonl"):
        yield Room(read_log(log)).lead.state.request()
    store = ConversationStore(folders)
    yield from (
        actor.state.request() for id in store.ids() for actor in Room(store.events(id)).actors.values()
    )


class Scripted:
    """A step is text, a call, a list of calls, a reply, an error, or a function that gives one."""

    def __init__(self, folders, size=1_000_000):
        self.steps = []
        self.steps_of = defaultdict(list, {"": self.steps})
        self.requests = []
        self.faults = []
        self.size = size
        self._folders = folders

    def heard_by(self, actor):
        """All the input of its last request."""
        last = [each for each in self.requests if each.briefing.actor == actor][-1]
        return "\n".join(
            part for each in last.messages if isinstance(each.body, Input) for part in each.parts
        )

    def briefing_of(self, actor):
        return [each.briefing for each in self.requests if each.briefing.actor == actor][-1]

    async def window(self):
        return self.size

    async def reply(self, request, hear):
        logged = [*logged_requests(self._folders)]
        if request not in logged and not (request.cap and replace(request, cap=None) in logged):
            self.faults.append("a request is not the one that the log gives")
        self.requests.append(request)
        steps = self.steps_of[request.briefing.actor]
        step = steps.pop(0) if steps else "Done."
        if callable(step):
            step = await result if isawaitable(result := step(request, hear)) else result
        match step:
            case Exception():
                raise step
            case str():
                hear(step)
                return Replied(step)
            case Replied():
                return step
        return Replied("", tuple(step) if isinstance(step, list) else (step,))


class Agent:
    def __init__(self, machine, host, model):
        self.machine, self.host, self.model = machine, host, model
        self.id = None
        self.options = {}
        self.on = ""

    async def send(self, text, *steps):
        self.model.steps += steps
        folder = self.machine.workspace
        if self.on:  # A tool that works here by mistake must find nothing.
            (folder := self.machine.root / "near").mkdir(exist_ok=True)
        order = Order(text, self.id, folder, environment=self.machine.env, on=self.on, **self.options)
        sent = await self.host.conversations.send(order)
        self.id = sent.conversation
        return sent.since

    async def until(self, kind, since=0):
        with self.host.conversations.following(self.id, since) as events, anyio.fail_after(60):
            while not isinstance(event := await anext(events), kind):
                assert not is_the_end(event), event
            return event

    async def until_ended(self, actor, since):
        with self.host.conversations.following(self.id, since) as events, anyio.fail_after(60):
            while not (isinstance(event := await anext(events), Finished) and event.actor == actor):
                pass

    async def turn(self, *steps, text="Go.", answers=()):
        """Each request is given the next of `answers`, and is kept in `asked`."""
        answers, self.asked = list(answers), []
        since = await self.send(text, *steps)
        with self.host.conversations.following(self.id, since) as events, anyio.fail_after(100):
            while not is_the_end(event := await anext(events)):
                if isinstance(event, Asked):
                    self.asked.append((approvals := Approvals(self.machine.folders)).get(event.request))
                    assert answers, f"it has asked: {self.asked[-1]}"
                    approvals.answer(event.request, answers.pop(0))
        assert not answers, "it has not asked"
        return event

    async def results(self, *calls, answers=()):
        """Of making each call in a step of its own."""
        assert (ending := await self.turn(*calls, answers=answers)).status == "done", ending
        found = {event.id: event for event in self.events(Returned)}
        return [found[call.id] for call in calls]

    async def does(self, call, *answers):
        [result] = await self.results(call, answers=answers)
        assert not result.is_error, result.text
        return result.text

    async def fails(self, call, *answers):
        [result] = await self.results(call, answers=answers)
        assert result.is_error, result.text
        return result.text

    def events(self, kind=object):
        return [
            each for each in ConversationStore(self.machine.folders).events(self.id) if isinstance(each, kind)
        ]

    def scripts(self, actor, *steps):
        self.model.steps_of[actor] += steps

    @property
    def room(self):
        return Room(self.events())

    @property
    def last_input(self):
        return self.model.requests[-1].messages[-1].body


@asynccontextmanager
async def scripted_agent(machine):
    model = Scripted(machine.folders)
    async with Host(machine.folders) as host:
        await host.use(lambda scope, _config: scope.provider("scripted", model), name="model")
        yield Agent(machine, host, model)
    assert not model.faults
