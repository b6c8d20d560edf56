"""Every event enters a conversation through the bus, which logs it, applies it to the room and shows it."""

import math
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import islice

import anyio
from anyio.streams.memory import MemoryObjectSendStream

from orkas_host.base.folders import Folders
from orkas_host.conversations.log import LogWriter
from orkas_host.conversations.store import ConversationStore
from orkas_host.engine.events import Event, Finished, Joined, Logged, Replied, Said, Told, Used
from orkas_host.engine.state import State
from orkas_host.groupchat.room import Room
from orkas_host.safety.permissions.approvals import Approvals

Observer = Callable[[Event], object]


class Bus:
    def __init__(
        self, folders: Folders, id: str, wake: Callable[[], None], explain: Callable[[Exception], str]
    ) -> None:
        """`wake` starts the turns that are due."""
        self.id = id
        self.room = Room()
        self.length = 0
        """This counts the events in the log."""
        self.last_finished_index = 0
        """This is the index of the event that has finished the last turn."""
        self.observers: dict[str, Sequence[Observer]] = {}
        """These get the events of one actor each, by the actor's id."""
        self._wake = wake
        self._explain = explain
        self._store = ConversationStore(folders)
        self._approvals = Approvals(folders)
        self._subscribers: list[MemoryObjectSendStream[Event]] = []
        self._streamed_text: dict[str, list[str]] = defaultdict(list)
        self._new_message = anyio.Event()
        with ExitStack() as stack:
            self._log = LogWriter(self._store.log_path(id))
            stack.callback(self._log.close)
            for event in self._store.events(id):
                self._apply(event)
            stack.pop_all()

    @property
    def streamed(self) -> dict[str, str]:
        """Return each actor's reply so far, until that is complete and logged."""
        return {actor: "".join(pieces) for actor, pieces in self._streamed_text.items()}

    def close(self) -> None:
        self._log.close()

    def post(self, *events: Joined | Told) -> None:
        """Add events, and start the turns of the actors who then have something to answer."""
        for event in events:
            self.add(event)
        self._wake()

    async def wait_for_report(self, task: str) -> Told:
        while not (report := self.room.tasks[task].report):
            await self._new_message.wait()
        return report

    def add(self, event: Event) -> None:
        if not isinstance(event, Said):
            self._log.append(event)
            asked = self._pending_requests(event.actor)
            self._apply(event)
            for request in asked - self._pending_requests(event.actor):
                self._approvals.remove(request)
        if isinstance(event, Told):
            self._new_message.set()
            self._new_message = anyio.Event()
        self.show(event)

    def show(self, event: Event) -> None:
        if isinstance(event, Said):
            self._streamed_text[event.actor].append(event.text)
        elif isinstance(event, Replied | Used | Finished):
            self._streamed_text.pop(event.actor, None)
        for subscriber in self._subscribers:
            subscriber.send_nowait(event)
        for observer in self.observers.get(event.actor, ()):
            try:
                observer(event)
            except Exception as error:
                self._explain(error)

    @contextmanager
    def subscribe(self, since: int) -> Iterator[AsyncIterator[Event]]:
        """Yield a stream of the log from the index `since`, and then of each new event."""
        sender, receiver = anyio.create_memory_object_stream[Event](math.inf)
        with sender, receiver:
            past = islice(self._store.events(self.id), since, None) if since < self.length else ()
            streamed = (Said(text, actor=actor) for actor, text in self.streamed.items())
            for event in (*past, *streamed):
                sender.send_nowait(event)
            self._subscribers.append(sender)
            try:
                yield receiver
            finally:
                self._subscribers.remove(sender)

    def _pending_requests(self, id: str) -> set[str]:
        return set(self.room.actors[id].state.asked.values()) if id in self.room.actors else set()

    def _apply(self, event: Logged) -> None:
        self.room.apply(event)
        if isinstance(event, Finished):
            self.last_finished_index = self.length
        self.length += 1


class ActorJournal:
    """This adds one actor's events to the bus, under that actor's id."""

    def __init__(self, bus: Bus, actor: str) -> None:
        self.bus = bus
        self.actor = bus.room.actor(actor)

    @property
    def state(self) -> State:
        return self.actor.state

    def add(self, event: Event) -> None:
        self.bus.add(replace(event, actor=self.actor.id) if self.actor.id else event)
