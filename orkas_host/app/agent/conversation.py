"""A conversation that is open in this host. Its turns run in the host's tasks, whoever is following."""

import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, contextmanager
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

import anyio
from anyio.streams.memory import MemoryObjectSendStream

from orkas_host.app.agent.turns import assemble
from orkas_host.base.errors import OrkasError
from orkas_host.base.masking import masked
from orkas_host.conversations.log import Writer
from orkas_host.conversations.store import Store
from orkas_host.engine.events import Began, Event, Finished, Logged, Noted, Replied, Said, Told
from orkas_host.engine.jobs import Jobs
from orkas_host.engine.loop import finish
from orkas_host.engine.state import State
from orkas_host.safety.approvals import Approvals
from orkas_host.safety.runs import Run, holding_open

if TYPE_CHECKING:
    from orkas_host.app.host import Host


class Conversation:
    """It stays open, as one run, while it has a turn, a job or a follower."""

    def __init__(self, host: "Host", id: str, closed: Callable[[], object]) -> None:
        self.id = id
        self.state = State()
        self.length = 0
        """Of its log, in events."""
        self.last_end = 0
        """The number of the event that has finished its last turn."""
        self.jobs = Jobs(self, self._spawn, self._wake, host.explain)
        self.observers: Sequence[Callable[[Event], object]] = ()
        self._host = host
        self._store = Store(host.folders)
        self._approvals = Approvals(host.folders)
        self._followers: list[MemoryObjectSendStream[Event]] = []
        self._said: list[str] = []
        self._holds = 0
        self._last: tuple[Run, Began] | None = None
        self._turn: tuple[anyio.CancelScope, anyio.Event] | None = None
        with ExitStack() as stack:
            self._log = Writer(self._store.log_of(id))
            stack.callback(self._log.close)
            for event in self._store.events(id):
                self._apply(event)
            stack.callback(closed)
            self._open = stack.pop_all()

    @property
    def is_working(self) -> bool:
        """One that only waits for the user can do that without a host."""
        waits = self.state.asked and not self.state.running
        return bool(self.jobs.running or (self._turn and not waits))

    @property
    def is_done(self) -> bool:
        return bool(self.state.final_reply and not (self.state.turn or self.jobs.lost))

    @contextmanager
    def held(self) -> Iterator[None]:
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1
            if not self._holds:
                self._open.close()

    def add(self, event: Event) -> None:
        if not isinstance(event, Said):
            self._log.append(event)
            asked = set(self.state.asked.values())
            self._apply(event)
            for request in asked.difference(self.state.asked.values()):
                self._approvals.forget(request)
        self._show(event)

    def tell(self, told: Sequence[Told], run: Run, began: Began) -> bool:
        """Give it input, or none, and have it go on. False if it was under way already."""
        self.jobs.report_lost()
        for each in told:
            self.add(each)
        if self._turn:
            return False
        began = self.state.turn or replace(began, run=self._last[0].id if self._last else run.id)
        run = replace(run, id=began.run, conversation=self.id)
        if self._last is None:
            self._open.enter_context(holding_open(self._host.folders, run))
        self._last = run, began
        self._wake()
        return True

    async def stop(self) -> bool:
        """End its turn and its jobs. False if it had neither."""
        had_work = bool(self.state.turn or self.jobs.running)
        while self._turn or self.jobs.running:
            if turn := self._turn:
                turn[0].cancel()
            await self.jobs.stop(*self.jobs.running)
            if turn:
                await turn[1].wait()
        if self.state.turn:
            self._finish(Finished("aborted"))
        return had_work

    @contextmanager
    def following(self, since: int) -> Iterator[AsyncIterator[Event]]:
        """The log from its event number `since`, and then each event as it comes."""
        sender, receiver = anyio.create_memory_object_stream[Event](math.inf)
        with self.held(), sender, receiver:
            past = islice(self._store.events(self.id), since, None) if since < self.length else ()
            for event in (*past, *([Said("".join(self._said))] if self._said else ())):
                sender.send_nowait(event)
            self._followers.append(sender)
            try:
                yield receiver
            finally:
                self._followers.remove(sender)

    def _apply(self, event: Logged) -> None:
        self.state.apply(event)
        if isinstance(event, Finished):
            self.last_end = self.length
        self.length += 1

    def _show(self, event: Event) -> None:
        if isinstance(event, Said):
            self._said.append(event.text)
        elif isinstance(event, Replied | Finished):
            self._said.clear()
        for follower in self._followers:
            follower.send_nowait(event)
        for observer in self.observers:
            try:
                observer(event)
            except Exception as error:
                self._host.explain(error)

    def _wake(self) -> None:
        if self._turn is None and self._last:
            run, began = self._last
            if self.state.turn is None:
                self.add(began)
            self._turn = turn = anyio.CancelScope(), anyio.Event()
            self._spawn(lambda: self._play(run, began, *turn))

    async def _play(self, run: Run, began: Began, stopping: anyio.CancelScope, ended: anyio.Event) -> None:
        """If the host shuts down meanwhile, the turn stays unfinished, as after a crash."""
        async with AsyncExitStack() as scopes:
            ending = Finished("aborted")
            with stopping:
                try:
                    self._approvals.withdraw(self.id, but=self.state.asked.values())
                    ending = await (await assemble(self._host, self, run, began, scopes)).run()
                except Exception as error:
                    ending = Finished("failed", masked(self._explain(error)))
            try:
                self._finish(ending)
            except (OrkasError, OSError) as error:
                self._show(Finished("failed", self._explain(error)))
            self._turn, self.observers = None, ()
            ended.set()

    def _finish(self, ending: Finished) -> None:
        self._approvals.withdraw(self.id)
        finish(self, ending)

    def _explain(self, error: BaseException) -> str:
        if isinstance(error, BaseExceptionGroup):
            return self._explain(error.exceptions[0])
        assert isinstance(error, Exception)
        return self._host.explain(error)

    def _spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        (hold := ExitStack()).enter_context(self.held())

        async def guarded() -> None:
            with hold:
                try:
                    await work()
                except Exception as error:  # It must not take the host's other tasks with it.
                    self._show(Noted(self._explain(error)))

        self._host.tasks.start_soon(guarded)
