"""In whatever order the agents, the user and restarts take turns, nobody hears a message for another."""

import re
from itertools import count

import anyio
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from orkas_host.agent.conversations import Order
from orkas_host.app.host import Host
from orkas_host.conversations.store import ConversationStore
from orkas_host.engine.events import Replied, Told
from orkas_host.engine.model import ProviderError
from orkas_host.groupchat.room import Room
from support.group import dispatch, hand_off, make, work
from support.scripted import use

MEMBERS = ("a", "b", "c")

members = st.sampled_from(MEMBERS)
orders = st.tuples(
    st.sampled_from(["dispatch", "worker", "named", "background", "again", "hand off", "forward"]), members
)
answers = st.tuples(
    st.just("answer"),
    st.integers(0, 7),
    st.sampled_from(["text", "text", "look", "hand back", "marker", "mention", "fail"]),
    st.lists(orders, max_size=3),
)
messages = st.tuples(
    st.just("user"), st.lists(st.sampled_from([*MEMBERS, "commander"]), max_size=2, unique=True)
)
moves = st.lists(
    st.one_of(answers, answers, answers, answers, messages, st.sampled_from([("stop",), ("restart",)])),
    min_size=15,
    max_size=40,
)


class Game:
    """Each text has a word of its own, and the game notes whom that word is meant for."""

    def __init__(self, machine):
        self.machine, self.id = machine, None
        self.waiting, self.requests = [], []
        self.audience, self.tasks = {}, {}
        self.words = (f"WORD{number}X" for number in count())

    async def window(self):
        return 10**6

    async def reply(self, request, _hear):
        self.requests.append(request)
        self.waiting.append(asked := [request.briefing.actor, anyio.Event()])
        try:
            await asked[1].wait()
        finally:
            self.waiting.remove(asked)
        if isinstance(reply := asked[2], Exception):
            raise reply
        return reply

    @property
    def room(self):
        return Room(ConversationStore(self.machine.folders).events(self.id) if self.id else ())

    def word_for(self, *actors):
        self.audience[word := next(self.words)] = set(actors)
        return word

    async def play(self, moves):
        """Until a restart."""
        async with Host(self.machine.folders) as host:
            await host.use(lambda scope, _config: scope.provider("game", self), name="game")
            await (self.send(host, "") if self.id else self.user(host, []))
            while moves and (move := moves.pop(0)) != ("restart",):
                await getattr(self, move[0])(host, *move[1:])
            moves += [] if moves else [None]

    async def send(self, host, text):
        order = Order(text, self.id, self.machine.workspace, environment=self.machine.env, rows=ROWS)
        self.id = (await host.conversations.send(order)).conversation
        await self.settle()

    async def settle(self):
        with anyio.fail_after(30):
            while not self.is_quiet():
                await anyio.wait_all_tasks_blocked()

    def is_quiet(self):
        asking = {each[0] for each in self.waiting if not each[1].is_set()}
        room = self.room
        lead = room.lead.state
        awaiting = lead.running and all(
            room.awaits_report(id) and not room.tasks[id].report for id in lead.running
        )
        return all(
            each.id in asking or not each.state.turn or (each is room.lead and awaiting) for each in room.busy
        )

    async def user(self, host, names):
        meant = [name * (name != "commander") for name in names] or [self.room.floor]
        await self.send(host, " ".join([*(f"@{name}" for name in names), self.word_for(*meant)]))

    async def stop(self, host):
        await host.conversations.stop(self.id)
        assert (self.room.busy, self.waiting) == ([], [])

    async def answer(self, host, number, how, orders):
        if not self.waiting:
            return await self.user(host, [])
        asked = sorted(self.waiting, key=lambda each: each[0])[number % len(self.waiting)]
        word = self.word_for(actor := asked[0])
        replies = {
            "look": Replied(word, (use("stat_file", path=word),)),
            "hand back": Replied("", (use("hand_back", summary=word),)),
            "marker": Replied(f"{word} <handback />"),
            "mention": Replied(f"@a @b @c {word}"),
            "fail": ProviderError("refused", word),
        }
        calls = tuple(self.order(*each) for each in orders) if not actor else ()
        asked.append(Replied(word, calls) if calls else replies.get(how, Replied(word)))
        asked[1].set()
        return await self.settle()

    def order(self, kind, member):
        word, workers = self.word_for(), [id for id in self.room.actors if "#" in id] or ["none"]
        call = {
            "dispatch": dispatch(member, word),
            "worker": work(word),
            "named": work(word, agent=member),
            "background": work(word, background=True),
            "again": work(word, worker=workers[MEMBERS.index(member) % len(workers)]),
            "hand off": hand_off(member, task=word, then=self.word_for()),
            "forward": hand_off(member),
        }[kind]
        self.tasks[call.id] = (call, word)
        return call

    def check(self):
        users_last = None
        for told in (
            each for each in ConversationStore(self.machine.folders).events(self.id) if isinstance(each, Told)
        ):
            if told.by == "user":
                users_last = told.text.split()[-1]
            elif told.by == "commander":
                call, word = self.tasks[told.task]
                named = call.arguments.get("worker") or call.arguments.get("agent", "worker")
                assert named in (told.actor, told.actor.partition("#")[0])
                self.audience[word if "task" in call.arguments else users_last].add(told.actor)
        for request in self.requests:
            if actor := request.briefing.actor:
                heard = " ".join(
                    [request.briefing.system, *(p for each in request.messages for p in each.parts)]
                )
                assert [
                    word for word in re.findall(r"WORD\d+X", heard) if actor not in self.audience[word]
                ] == []


ROWS = {name: {"enabled": False} for name in ("skills", "connectors", "shell", "acquiring", "providers")}


@pytest.mark.slow
def test_no_member_ever_receives_a_message_outside_its_slice(machine):
    make(machine, *MEMBERS)
    heard = []

    @settings(max_examples=25, suppress_health_check=[*HealthCheck])
    @given(moves)
    def check(moves):
        game, left = Game(machine), [*moves]
        while left != [None]:
            anyio.run(game.play, left)
        game.check()
        heard.extend(each.briefing.actor for each in game.requests)

    check()
    assert {"", *MEMBERS, "worker#1"} <= set(heard)
