"""A conversation that is open in this host. Its turns run in the host's tasks, whoever is following."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import anyio
from anyio.to_thread import run_sync

from orkas_host.agent.checkpointing import Checkpointer, RecordedJobs
from orkas_host.agent.turn import Turn
from orkas_host.agent.undo import UndoResult, undo_turn
from orkas_host.base.errors import OrkasError
from orkas_host.base.masking import masked
from orkas_host.base.settings import PARALLEL
from orkas_host.conversations.checkpoints.database import move_checkpoints
from orkas_host.conversations.workspace_moves import inode_of, may_have_moved
from orkas_host.engine.events import HOST, Began, Event, Finished, Joined, Moved, Noted, Returned, Told
from orkas_host.engine.jobs import Jobs
from orkas_host.engine.loop import close_calls
from orkas_host.groupchat.actors import Actor
from orkas_host.groupchat.bus import ActorJournal, Bus
from orkas_host.groupchat.reports import last_messages
from orkas_host.groupchat.worktree_repair import repair_worktree
from orkas_host.groupchat.worktrees import FOLDER, unsaved
from orkas_host.safety.permissions.approvals import Approvals
from orkas_host.safety.permissions.runs import Run, holding_open

if TYPE_CHECKING:
    from orkas_host.app.host import Host


@dataclass(frozen=True)
class _Playing:
    stopping: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    halted: anyio.Event = field(default_factory=anyio.Event)


class Conversation:
    """It stays open, as one run, while it has a turn, a job or a follower."""

    def __init__(self, host: "Host", id: str, closed: Callable[[], object]) -> None:
        self.id = id
        self.bus = Bus(host.folders, id, self._wake, host.explain)
        self.room = self.bus.room
        self.steering = anyio.Lock()
        """Held while it is being stopped, so that no message falls into that."""
        self.git = anyio.Lock()
        self.checkpointer = Checkpointer(host.folders, self.bus, self._leads_run)
        self._host = host
        self._approvals = Approvals(host.folders)
        self._jobs: dict[str, Jobs] = {}
        self._playing: dict[str, _Playing] = {}
        self._is_stopping = False
        self._holds = 0
        self._limit = 0
        self._last: tuple[Run, Began] | None = None
        self._open = ExitStack()
        self._open.callback(self.bus.close)
        self._open.callback(closed)

    @property
    def is_working(self) -> bool:
        """One that only waits for the user, or for another that does, can do that without a host."""
        for state in (self.room.actors[id].state for id in self._playing):
            awaited = {call for call in state.running if self.room.awaits(call)}
            if state.running - awaited or not (state.asked or awaited):
                return True
        return any(jobs.running for jobs in self._jobs.values())

    @property
    def is_done(self) -> bool:
        has_lost_jobs = any(self.jobs_of(id).lost for id in self.room.actors)
        return bool(self.room.endings and not (self.room.busy or self.room.cut_short or has_lost_jobs))

    @property
    def parked_calls(self) -> set[str]:
        """Those that will wait for the user, or run, as soon as their turns are taken up."""
        states = (actor.state for actor in self.room.busy if actor.id not in self._playing)
        return {
            call.id
            for state in states
            for at, call in enumerate(state.open_calls)
            if not at or call.id in state.asked
        }

    def jobs_of(self, actor: str) -> Jobs:
        if actor not in self._jobs:
            line = ActorJournal(self.bus, actor)
            self._jobs[actor] = RecordedJobs(
                self.checkpointer, line, self._spawn, self._wake, self._host.explain
            )
        return self._jobs[actor]

    @contextmanager
    def held(self) -> Iterator[None]:
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1
            if not self._holds:
                self._open.close()

    @contextmanager
    def following(self, since: int) -> Iterator[AsyncIterator[Event]]:
        with self.held(), self.bus.following(since) as events:
            yield events

    def tell(self, messages: Sequence[Joined | Told], run: Run, began: Began) -> None:
        """Give it messages, or none to have it try again what was cut short."""
        self._limit = PARALLEL.read(self._host.folders)
        if not self._playing:
            began = replace(began, run=self._last[0].id) if self._last else began
            run = replace(run, id=began.run, conversation=self.id)
            if self._last is None:
                self._open.enter_context(holding_open(self._host.folders, run))
            self._last = run, began
        for id in self.room.actors:
            self.jobs_of(id).report_lost()
        for id in () if messages or self.room.busy else self.room.cut_short or [*self.room.endings][-1:]:
            self._start(self.room.actors[id])
        self.bus.post(*messages)

    async def stop(self) -> bool:
        """End every actor's turn and jobs. False if there was none."""
        async with self.steering:
            self._is_stopping = True
            try:
                with anyio.CancelScope(shield=True):
                    had_jobs = await self._halt()
                return self._abort() or had_jobs
            finally:
                self._is_stopping, self._playing = False, {}

    async def undo(self, environment: Mapping[str, str], *, force: bool) -> UndoResult:
        async with self.steering:
            if self.room.busy or self.is_working:
                raise self._busy("undo a turn")
            return await undo_turn(self._host.folders, self.bus, environment, force=force)

    async def move(self, new: str) -> None:
        """Follow a renamed workspace. A turn that waits for the user is taken up anew by the next message."""
        async with self.steering:
            if (old := self.room.workspace) == new:
                return
            if not may_have_moved(old, self.room.inode, new):
                raise OrkasError("usage", f"That conversation stays in {old}, which is still there.")
            if self.is_working:
                raise self._busy("change its workspace")
            with anyio.CancelScope(shield=True):
                await self._cancel_turns()
                self._playing = {}
                for name in {actor.joined.worktree for actor in self.room.actors.values()} - {""}:
                    repair_worktree(name, old, new)
                with suppress(OrkasError):  # Changes are stored by relative paths, so this only saves work.
                    await run_sync(move_checkpoints, self._host.folders, self.id, old, new)
                self.bus.add(Moved(new, inode_of(new)))

    def _busy(self, action: str) -> OrkasError:
        return OrkasError(
            "conversation_busy",
            f"The conversation {self.id} has an unfinished turn or a running job. "
            f"To {action}, wait for that, or first run: orkas conversation stop {self.id}",
        )

    def _leads_run(self) -> Run:
        assert self._last
        return self._last[0]

    async def _cancel_turns(self) -> None:
        for playing in self._playing.values():
            playing.stopping.cancel()
        for playing in [*self._playing.values()]:
            await playing.halted.wait()

    async def _halt(self) -> bool:
        await self._cancel_turns()
        running = [jobs for jobs in self._jobs.values() if jobs.running]
        owing = [
            each.id for each in self.room.actors.values() if each.id and each.state.jobs and not each.is_busy
        ]
        async with anyio.create_task_group() as tasks:
            for jobs in running:
                tasks.start_soon(jobs.stop, *jobs.running)
        for id in self.room.actors:
            self.jobs_of(id).report_lost(is_aside=True)
        if owing:
            told = f"The jobs of {', '.join(owing)} were stopped, so no more reports on them will come."
            self.bus.add(Told(told, HOST, is_aside=True))
        return bool(running)

    def _abort(self) -> bool:
        """The last is one that the user sees: the lead if it has work, so that its calls get the reports."""
        busy = sorted(self.room.busy, key=lambda actor: (actor.answers_user, actor is self.room.lead))
        if busy and not any(actor.answers_user for actor in busy):
            busy.append(self.room.lead)
        for actor in busy:
            self._end(actor, Finished("aborted", goes_on=actor is not busy[-1]))
        return bool(busy)

    def _wake(self) -> None:
        if self._last and not self._is_stopping:
            unfinished = [actor for actor in self.room.busy if actor.state.turn]
            for actor in (*unfinished, *self.room.may_begin(self._limit)):
                self._start(actor)

    def _start(self, actor: Actor) -> None:
        if self._last and actor.id not in self._playing:
            run, began = self._last
            line = ActorJournal(self.bus, actor.id)
            if actor.state.turn is None:
                line.add(began)
            self._playing[actor.id] = playing = _Playing()
            self._spawn(partial(self._play, Turn(self._host, self, line, run, began), playing))

    async def _play(self, turn: Turn, playing: _Playing) -> None:
        """If the host shuts down meanwhile, the turn stays unfinished, as after a crash."""
        actor = turn.line.actor
        async with AsyncExitStack() as scopes:
            try:
                with playing.stopping:
                    ending = await self._ending_of(turn, scopes)
            finally:
                playing.halted.set()
            if playing.stopping.cancel_called:
                async with self.steering:  # Its plugins stay open until the stop has ended it.
                    return
            del self._playing[actor.id]
            try:
                self._end(actor, ending, turn.remarks)
            except (OrkasError, OSError) as error:
                self.bus.show(Finished("failed", self._explain(error)))
            else:
                self._wake()

    async def _ending_of(self, turn: Turn, scopes: AsyncExitStack) -> Finished:
        try:
            self._withdraw_requests()
            return await turn.play(scopes)
        except Exception as error:
            return Finished("failed", masked(self._explain(error)))

    def _end(self, actor: Actor, ending: Finished, remarks: Sequence[str] = ()) -> None:
        line, room = ActorJournal(self.bus, actor.id), self.room
        self._withdraw_requests(of=actor)
        for call in actor.state.open_calls:
            if room.awaits(call.id) and (report := room.tasks[call.id].report):
                line.add(Returned(call.id, report.text, report.kind == "failure"))
        close_calls(line)
        if (name := actor.joined.worktree) and os.path.exists(f"{room.workspace}/{FOLDER}/{name}"):
            remarks = remarks or [unsaved(name)]
        for message in [*last_messages(room, actor, ending, remarks)]:
            self.bus.add(message)
        is_due = actor.is_due and ending.status == "done"
        goes_on = ending.goes_on or is_due or any(each is not actor for each in room.busy)
        beside_failure = ending.status == "done" and any(id != actor.id for id in room.cut_short)
        line.add(
            replace(ending, text=actor.spoken(ending.text), goes_on=goes_on, beside_failure=beside_failure)
        )
        self.bus.observers.pop(actor.id, None)

    def _withdraw_requests(self, of: Actor | None = None) -> None:
        """And those that nobody waits for any more."""
        states = (actor.state for actor in self.room.busy if actor is not of)
        self._approvals.withdraw(self.id, but={each for state in states for each in state.asked.values()})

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
                    self.bus.show(Noted(self._explain(error)))

        self._host.tasks.start_soon(guarded)
