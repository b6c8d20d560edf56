"""A conversation that is open in this host. Its turns run in the host's tasks, whoever is following."""

import os
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial

import anyio
from anyio.to_thread import run_sync

from orkas_host.agent.services import AgentServices
from orkas_host.agent.turn import Turn
from orkas_host.agent.undo import UndoResult, undo_turn
from orkas_host.base.errors import OrkasError
from orkas_host.base.masking import masked
from orkas_host.base.settings import PARALLEL
from orkas_host.conversations.checkpoints.database import move_checkpoints
from orkas_host.conversations.workspace_moves import inode_of, may_have_moved
from orkas_host.engine.events import HOST, Began, Finished, Joined, Moved, Noted, Returned, Told
from orkas_host.engine.jobs import Jobs
from orkas_host.engine.loop import close_calls
from orkas_host.groupchat.actors import Actor
from orkas_host.groupchat.bus import ActorJournal, Bus
from orkas_host.groupchat.reports import final_reports
from orkas_host.groupchat.worktree_repair import repair_worktree
from orkas_host.groupchat.worktrees import FOLDER, describe_unsaved
from orkas_host.remote.connection import RemoteConnection
from orkas_host.safety.permissions.approvals import Approvals
from orkas_host.safety.permissions.runs import Run, keep_run_open


@dataclass(frozen=True)
class _RunningTurn:
    cancel_scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    ended: anyio.Event = field(default_factory=anyio.Event)


class Conversation:
    """A conversation stays open, as one run, while it has a turn, a job or a follower."""

    def __init__(self, services: AgentServices, id: str, on_close: Callable[[], object]) -> None:
        from orkas_host.agent.checkpointing import Checkpointer  # Slow to import.

        self.id = id
        self.bus = Bus(services.folders, id, self._start_due_turns, services.tools.describe_failure)
        self.room = self.bus.room
        self.lock = anyio.Lock()
        """This keeps a message from arriving during a stop, an undo or a move."""
        self._git_lock = anyio.Lock()
        self._checkpointer = Checkpointer(services.folders, self.bus, self._lead_run)
        self._services = services
        self._approvals = Approvals(services.folders)
        self._jobs: dict[str, Jobs] = {}
        self._running: dict[str, _RunningTurn] = {}
        self._is_stopping = False
        self._holds = 0
        self._max_parallel = 0
        self._last: tuple[Run, Began] | None = None
        self._cleanup = ExitStack()
        self._cleanup.callback(self.bus.close)
        self._cleanup.callback(on_close)
        self._remote: RemoteConnection | None = None
        if url := self.room.opened.on:
            self._remote = RemoteConnection(url, services.tools.tasks, services.tools.describe_failure)
            self._cleanup.callback(self._remote.close)

    @property
    def is_working(self) -> bool:
        """A turn that only waits for the user, or for another such turn, needs no running host."""
        for state in (self.room.actors[id].state for id in self._running):
            awaited = {call for call in state.running if self.room.awaits_report(call)}
            if state.running - awaited or not (state.asked or awaited):
                return True
        return any(jobs.running for jobs in self._jobs.values())

    @property
    def is_done(self) -> bool:
        has_lost_jobs = any(self.jobs_of(id).lost for id in self.room.actors)
        return bool(
            self.room.ended_turns and not (self.room.busy or self.room.unfinished_ids or has_lost_jobs)
        )

    @property
    def suspended_calls(self) -> set[str]:
        """Return the calls that will run, or wait for the user, as soon as their turns are resumed."""
        states = (actor.state for actor in self.room.busy if actor.id not in self._running)
        return {
            call.id
            for state in states
            for at, call in enumerate(state.open_calls)
            if not at or call.id in state.asked
        }

    def jobs_of(self, actor: str) -> Jobs:
        if actor not in self._jobs:
            journal, explain = ActorJournal(self.bus, actor), self._services.tools.describe_failure
            recorded = partial(self._checkpointer.wrap_job, journal=journal)
            self._jobs[actor] = Jobs(journal, self._spawn, self._start_due_turns, explain, recorded)
        return self._jobs[actor]

    @contextmanager
    def held(self) -> Iterator[None]:
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1
            if not self._holds:
                self._cleanup.close()

    def send(self, messages: Sequence[Joined | Told], run: Run, began: Began) -> None:
        """Post the messages. Without any, retry the turns that were cut short, or else the last one."""
        self._use(run, began)
        if not (messages or self.room.busy):
            for id in self.room.unfinished_ids or [*self.room.ended_turns][-1:]:
                self._start(self.room.actors[id])
        self.bus.post(*messages)

    def resume(self, run: Run, began: Began) -> None:
        """Go on with the unfinished turns."""
        self._use(run, began)
        self._start_due_turns()

    async def stop(self) -> bool:
        """End every actor's turn and jobs. Return whether there was any."""
        async with self.lock:
            self._is_stopping = True
            try:
                with anyio.CancelScope(shield=True):
                    had_jobs = await self._stop_turns_and_jobs()
                return self._abort_turns() or had_jobs
            finally:
                self._is_stopping, self._running = False, {}

    async def undo(self, environment: Mapping[str, str], *, force: bool) -> UndoResult:
        async with self.lock:
            if self.room.busy or self.is_working:
                raise self._busy_error("undo a turn")
            return await undo_turn(self._services.folders, self.bus, environment, force=force)

    async def move(self, new: str) -> None:
        """Follow a renamed workspace. A turn that waits for the user resumes with the next message."""
        async with self.lock:
            if (old := self.room.workspace) == new:
                return
            if not may_have_moved(old, self.room.inode, new):
                raise OrkasError("usage", f"That conversation stays in {old}, which is still there.")
            if self.is_working:
                raise self._busy_error("change its workspace")
            with anyio.CancelScope(shield=True):
                await self._cancel_turns()
                self._running = {}
                for name in {actor.joined.worktree for actor in self.room.actors.values()} - {""}:
                    repair_worktree(name, old, new)
                with suppress(OrkasError):  # Changes are stored by relative paths, so this only saves work.
                    await run_sync(move_checkpoints, self._services.folders, self.id, old, new)
                self.bus.add(Moved(new, inode_of(new)))

    def _use(self, run: Run, began: Began) -> None:
        """Give the next turns this run and these options, unless a turn is running."""
        self._max_parallel = PARALLEL.read(self._services.folders)
        if not self._running:
            began = replace(began, run=self._last[0].id) if self._last else began
            run = replace(run, id=began.run, conversation=self.id)
            if self._last is None:
                self._cleanup.enter_context(keep_run_open(self._services.folders, run))
            self._last = run, began
        for id in self.room.actors:
            self.jobs_of(id).report_lost()

    def _busy_error(self, action: str) -> OrkasError:
        return OrkasError(
            "conversation_busy",
            f"The conversation {self.id} has an unfinished turn or a running job. "
            f"To {action}, wait for that, or first run: orkas conversation stop {self.id}",
        )

    def _lead_run(self) -> Run:
        assert self._last
        return self._last[0]

    async def _cancel_turns(self) -> None:
        for running_turn in self._running.values():
            running_turn.cancel_scope.cancel()
        for running_turn in [*self._running.values()]:
            await running_turn.ended.wait()

    async def _stop_turns_and_jobs(self) -> bool:
        await self._cancel_turns()
        running = [jobs for jobs in self._jobs.values() if jobs.running]
        unreported = [
            each.id for each in self.room.actors.values() if each.id and each.state.jobs and not each.is_busy
        ]
        async with anyio.create_task_group() as tasks:
            for jobs in running:
                tasks.start_soon(jobs.stop, *jobs.running)
        for id in self.room.actors:
            self.jobs_of(id).report_lost(is_aside=True)
        if unreported:
            text = f"The jobs of {', '.join(unreported)} were stopped, so no more reports on them will come."
            self.bus.add(Told(text, HOST, is_aside=True))
        return bool(running)

    def _abort_turns(self) -> bool:
        """End the lead's turn last, so that its calls get the reports and the user sees its end."""
        busy = sorted(self.room.busy, key=lambda actor: (actor.answers_user, actor is self.room.lead))
        if busy and not any(actor.answers_user for actor in busy):
            busy.append(self.room.lead)
        for actor in busy:
            self._finish_turn(actor, Finished("aborted", goes_on=actor is not busy[-1]))
        return bool(busy)

    def _start_due_turns(self) -> None:
        if self._last and not self._is_stopping:
            unfinished = [actor for actor in self.room.busy if actor.state.turn]
            for actor in (*unfinished, *self.room.ready_actors(self._max_parallel)):
                self._start(actor)

    def _start(self, actor: Actor) -> None:
        if self._last and actor.id not in self._running:
            run, began = self._last
            journal = ActorJournal(self.bus, actor.id)
            if actor.state.turn is None:
                journal.add(began)
            self._running[actor.id] = running_turn = _RunningTurn()
            jobs = self.jobs_of(actor.id)
            turn = Turn(
                self._services, journal, run, began, jobs, self._checkpointer, self._git_lock, self._remote
            )
            self._spawn(partial(self._run_turn, turn, running_turn))

    async def _run_turn(self, turn: Turn, running_turn: _RunningTurn) -> None:
        """If the host shuts down meanwhile, the turn stays unfinished, as after a crash."""
        actor = turn.journal.actor
        async with AsyncExitStack() as scopes:
            try:
                with running_turn.cancel_scope:
                    finished = await self._result_of(turn, scopes)
            finally:
                running_turn.ended.set()
            if running_turn.cancel_scope.cancel_called:
                async with self.lock:  # Its plugins stay open until the stop has ended it.
                    return
            del self._running[actor.id]
            try:
                self._finish_turn(actor, finished, turn.notes)
            except (OrkasError, OSError) as error:
                self.bus.show(Finished("failed", self._explain(error)))
            else:
                self._start_due_turns()

    async def _result_of(self, turn: Turn, scopes: AsyncExitStack) -> Finished:
        try:
            self._withdraw_requests()
            return await turn.run(scopes)
        except Exception as error:
            return Finished("failed", masked(self._explain(error)))

    def _finish_turn(self, actor: Actor, finished: Finished, notes: Sequence[str] = ()) -> None:
        journal, room = ActorJournal(self.bus, actor.id), self.room
        self._withdraw_requests(of=actor)
        for call in actor.state.open_calls:
            if room.awaits_report(call.id) and (report := room.tasks[call.id].report):
                journal.add(Returned(call.id, report.text, report.kind == "failure"))
        close_calls(journal)
        if (name := actor.joined.worktree) and os.path.exists(f"{room.workspace}/{FOLDER}/{name}"):
            notes = notes or [describe_unsaved(name)]
        for message in [*final_reports(room, actor, finished, notes)]:
            self.bus.add(message)
        is_due = actor.is_due and finished.status == "done"
        goes_on = finished.goes_on or is_due or any(each is not actor for each in room.busy)
        beside_failure = finished.status == "done" and any(id != actor.id for id in room.unfinished_ids)
        journal.add(
            replace(
                finished,
                text=actor.visible_text(finished.text),
                goes_on=goes_on,
                beside_failure=beside_failure,
            )
        )
        self.bus.observers.pop(actor.id, None)

    def _withdraw_requests(self, of: Actor | None = None) -> None:
        """Withdraw an actor's approval requests, and those that nobody waits for any more."""
        states = (actor.state for actor in self.room.busy if actor is not of)
        self._approvals.withdraw(self.id, but={each for state in states for each in state.asked.values()})

    def _explain(self, error: BaseException) -> str:
        if isinstance(error, BaseExceptionGroup):
            return self._explain(error.exceptions[0])
        assert isinstance(error, Exception)
        return self._services.tools.describe_failure(error)

    def _spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        (hold := ExitStack()).enter_context(self.held())

        async def guarded() -> None:
            with hold:
                try:
                    await work()
                except Exception as error:  # It must not take the host's other tasks with it.
                    self.bus.show(Noted(self._explain(error)))

        self._services.tools.tasks.start_soon(guarded)
