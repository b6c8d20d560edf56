"""Plan the commander's tools and `hand_back`. Each only posts a message, and may wait for the answer."""

from collections.abc import Awaitable, Callable
from functools import partial

from orkas_host.base.errors import OrkasError
from orkas_host.base.masking import masked
from orkas_host.engine.events import Joined, Kind, Role, Told
from orkas_host.engine.loop import current_call
from orkas_host.engine.tools import Permission, Plan, ProgressCallback, ResolvedArgument, ToolResult
from orkas_host.groupchat.bus import ActorJournal, Bus
from orkas_host.groupchat.members import Member, Members
from orkas_host.safety.permissions.runs import COMMANDER

MAX_BUSY = 64

Recipient = Callable[[], Joined]
"""This is called at the moment of posting, since who is free depends on the reply's other calls."""


class Dispatcher:
    def __init__(
        self, bus: Bus, members: Members, worktree_needs: Callable[[], Awaitable[tuple[Permission, ...]]]
    ) -> None:
        self._bus = bus
        self._room = bus.room
        self._members = members
        self._worktree_needs = worktree_needs

    async def plan_dispatch(self, agent: str, task: str, worktree: bool = False) -> Plan:
        if self._is_worker(agent):
            return await self.plan_worker(task, worker=agent, worktree=worktree)
        member = self._member(agent)
        recipient = partial(self._member_or_stand_in, member, worktree)
        return await self._plan(recipient, "task", task, member.name, worktree)

    async def plan_worker(
        self, task: str, agent: str = "", worker: str = "", background: bool = False, worktree: bool = False
    ) -> Plan:
        kind: Kind = "background task" if background else "task"
        if worker or self._is_worker(agent):
            joined = self._existing_worker(worker or agent, worktree)
            member_name = "" if joined.role == "anonymous" else self._member(joined.agent).name
            return await self._plan(lambda: joined, kind, task, member_name, bool(joined.worktree))
        if not agent:
            anonymous = partial(self._new_worker, COMMANDER, "anonymous", worktree)
            return await self._plan(anonymous, kind, task, "", worktree)
        check_can_be_worker(member := self._member(agent))
        new = partial(self._new_worker, member.name, "worker", worktree)
        return await self._plan(new, kind, task, member.name, worktree)

    async def plan_hand_off(self, agent: str, task: str = "", then: str = "") -> Plan:
        name = self._member(agent).name

        async def hand_off(_report_progress: ProgressCallback) -> ToolResult:
            if current_call.get() not in self._room.tasks:
                self._check_can_take_floor(name)
            text = task.strip() or f"The user has said:\n{self._room.last_user_text}"
            self._post(lambda: join_event(name), "hand off", text, then)
            return ToolResult(f"{name} has the floor. You will be told when it is yours again.")

        return Plan(hand_off, {"agent": ResolvedArgument((name,))})

    async def _plan(self, recipient: Recipient, kind: Kind, task: str, agent: str, worktree: bool) -> Plan:
        if not task.strip():
            raise OrkasError("no_task", "The task is empty. Say in `task` what the agent should do.")

        async def dispatch(_report_progress: ProgressCallback) -> ToolResult:
            message = self._post(recipient, kind, task)
            if kind == "background task":
                return ToolResult(f"{message.actor} is at work. You will get its report, so do not poll.")
            report = await self._bus.wait_for_report(message.task)
            return ToolResult(report.text, report.kind == "failure")

        permissions = await self._worktree_needs() if worktree else ()
        return Plan(dispatch, {"agent": ResolvedArgument((agent,))} if agent else {}, permissions)

    def _post(self, recipient: Recipient, kind: Kind, text: str, then: str = "") -> Told:
        """Post a task once. A call that is resumed after a restart may have posted it already."""
        if (call := current_call.get()) not in self._room.tasks:
            if len(self._room.busy) > MAX_BUSY:
                raise OrkasError("too_many", f"{MAX_BUSY} agents have work already. Wait for their reports.")
            joined = recipient()
            text, then = masked(text), masked(then)
            message = Told(text, COMMANDER, kind=kind, task=call, then=then, actor=joined.actor)
            joins = [] if joined.actor in self._room.actors else [joined]
            self._bus.post(*joins, message)
        return self._room.tasks[call].message

    def _check_can_take_floor(self, name: str) -> None:
        if self._room.floor:
            raise OrkasError("floor_taken", f"{self._room.floor} has the floor, until it hands back.")
        if name in self._room.actors and self._room.actors[name].owes_report:
            raise OrkasError("busy", f"{name} was still at a task. Hand off once you have its result.")

    def _member(self, name: str) -> Member:
        return self._members.get(name.strip().removeprefix("@"))

    def _member_or_stand_in(self, member: Member, worktree: bool) -> Joined:
        """Return the member, or a stand-in if the member is busy or the task needs a worktree."""
        own = self._room.actors.get(member.name)
        if worktree or (own and own.is_busy) or self._room.floor == member.name:
            return self._new_worker(member.name, "stand-in", worktree)
        return join_event(member.name)

    def _new_worker(self, agent: str, role: Role, worktree: bool) -> Joined:
        number = 1 + sum(actor.joined.role != "member" for actor in self._room.actors.values())
        name = "worker" if role == "anonymous" else agent
        return Joined(agent, role, f"{self._bus.id}-{number}" if worktree else "", actor=f"{name}#{number}")

    def _is_worker(self, id: str) -> bool:
        return id in self._room.actors and self._room.actors[id].joined.role != "member"

    def _existing_worker(self, id: str, worktree: bool) -> Joined:
        if not self._is_worker(id):
            known = ", ".join([*filter(self._is_worker, self._room.actors)][-20:]) or "none"
            raise OrkasError("unknown_worker", f"There is no worker {id[:80]!r}. The workers are: {known}.")
        if worktree and not self._room.actors[id].joined.worktree:
            message = f"{id} works in the workspace, and cannot move. Start a new worker for a worktree."
            raise OrkasError("bad_arguments", message)
        return self._room.actors[id].joined


def join_event(name: str) -> Joined:
    return Joined(name, "member", actor=name)


def check_can_be_worker(member: Member) -> None:
    if member.cli:
        message = f"{member.name} runs as {member.cli}, which cannot be held to your rights. Use dispatch_to."
        raise OrkasError("not_a_worker", message)


async def plan_hand_back(journal: ActorJournal, summary: str) -> Plan:
    async def hand_back(_report_progress: ProgressCallback) -> ToolResult:
        if journal.bus.room.floor != journal.actor.id:
            return ToolResult("You do not have the floor, so just end with your reply.", is_error=True)
        journal.bus.post(Told(masked(summary), journal.actor.id, kind="hand back"))
        return ToolResult("The commander goes on once you have ended your reply.")

    return Plan(hand_back)
