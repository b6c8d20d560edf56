"""The commander's tools, and `hand_back`. Each only posts a message, and may await the answer."""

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
"""Is asked at the moment of posting, since who is free depends on the other calls of the reply."""


class Dispatcher:
    def __init__(
        self, bus: Bus, members: Members, needs_of_a_worktree: Callable[[], Awaitable[tuple[Permission, ...]]]
    ) -> None:
        self._bus = bus
        self._room = bus.room
        self._members = members
        self._needs_of_a_worktree = needs_of_a_worktree

    async def plan_dispatch(self, agent: str, task: str, worktree: bool = False) -> Plan:
        if self._is_a_worker(agent):
            return await self.plan_worker(task, worker=agent, worktree=worktree)
        member = self._member(agent)
        return await self._plan(partial(self._free, member, worktree), "task", task, member.name, worktree)

    async def plan_worker(
        self, task: str, agent: str = "", worker: str = "", background: bool = False, worktree: bool = False
    ) -> Plan:
        kind: Kind = "background task" if background else "task"
        if worker or self._is_a_worker(agent):
            joined = self._earlier(worker or agent, worktree)
            named = "" if joined.role == "anonymous" else self._member(joined.agent).name
            return await self._plan(lambda: joined, kind, task, named, bool(joined.worktree))
        if not agent:
            return await self._plan(
                partial(self._new, COMMANDER, "anonymous", worktree), kind, task, "", worktree
            )
        check_can_be_worker(member := self._member(agent))
        new = partial(self._new, member.name, "worker", worktree)
        return await self._plan(new, kind, task, member.name, worktree)

    async def plan_hand_off(self, agent: str, task: str = "", then: str = "") -> Plan:
        name = self._member(agent).name

        async def hand_off(_tell: ProgressCallback) -> ToolResult:
            if current_call.get() not in self._room.tasks:
                self._check_can_take_floor(name)
            text = task.strip() or f"The user has said:\n{self._room.users_words}"
            self._post(lambda: member_joining(name), "hand off", text, then)
            return ToolResult(f"{name} has the floor. You will be told when it is yours again.")

        return Plan(hand_off, {"agent": ResolvedArgument((name,))})

    async def _plan(self, recipient: Recipient, kind: Kind, task: str, agent: str, worktree: bool) -> Plan:
        if not task.strip():
            raise OrkasError("no_task", "The task is empty.")

        async def dispatch(_tell: ProgressCallback) -> ToolResult:
            order = self._post(recipient, kind, task)
            if kind == "background task":
                return ToolResult(f"{order.actor} is at work. You will get its report, so do not poll.")
            report = await self._bus.report_on(order.task)
            return ToolResult(report.text, report.kind == "failure")

        needs = await self._needs_of_a_worktree() if worktree else ()
        return Plan(dispatch, {"agent": ResolvedArgument((agent,))} if agent else {}, needs)

    def _post(self, recipient: Recipient, kind: Kind, text: str, then: str = "") -> Told:
        """A call that is taken up after a restart may have posted already."""
        if (call := current_call.get()) not in self._room.tasks:
            if len(self._room.busy) > MAX_BUSY:
                raise OrkasError("too_many", f"{MAX_BUSY} agents have work already. Wait for their reports.")
            joined = recipient()
            order = Told(masked(text), COMMANDER, kind=kind, task=call, then=masked(then), actor=joined.actor)
            self._bus.post(*[joined] * (joined.actor not in self._room.actors), order)
        return self._room.tasks[call].order

    def _check_can_take_floor(self, name: str) -> None:
        if self._room.floor:
            raise OrkasError("floor_taken", f"{self._room.floor} has the floor, until it hands back.")
        if name in self._room.actors and self._room.actors[name].owes_a_report:
            raise OrkasError("busy", f"{name} was still at a task. Hand off once you have its result.")

    def _member(self, name: str) -> Member:
        return self._members.get(name.strip().removeprefix("@"))

    def _free(self, member: Member, worktree: bool) -> Joined:
        """One context does one thing at a time, and in one place, so otherwise a stand-in takes the task."""
        own = self._room.actors.get(member.name)
        if worktree or (own and own.is_busy) or self._room.floor == member.name:
            return self._new(member.name, "stand-in", worktree)
        return member_joining(member.name)

    def _new(self, agent: str, role: Role, worktree: bool) -> Joined:
        number = 1 + sum(actor.joined.role != "member" for actor in self._room.actors.values())
        name = "worker" if role == "anonymous" else agent
        return Joined(agent, role, f"{self._bus.id}-{number}" * worktree, actor=f"{name}#{number}")

    def _is_a_worker(self, id: str) -> bool:
        return id in self._room.actors and self._room.actors[id].joined.role != "member"

    def _earlier(self, id: str, worktree: bool) -> Joined:
        if not self._is_a_worker(id):
            known = ", ".join([*filter(self._is_a_worker, self._room.actors)][-20:]) or "none"
            raise OrkasError("unknown_worker", f"There is no worker {id[:80]!r}. The workers are: {known}.")
        if worktree and not self._room.actors[id].joined.worktree:
            raise OrkasError(
                "bad_arguments", f"{id} stays in the workspace. A new worker can have a worktree."
            )
        return self._room.actors[id].joined


def member_joining(name: str) -> Joined:
    return Joined(name, "member", actor=name)


def check_can_be_worker(member: Member) -> None:
    if member.cli:
        message = f"{member.name} runs as {member.cli}, which cannot be held to your rights. Use dispatch_to."
        raise OrkasError("not_a_worker", message)


async def plan_hand_back(line: ActorJournal, summary: str) -> Plan:
    async def hand_back(_tell: ProgressCallback) -> ToolResult:
        if line.bus.room.floor != line.actor.id:
            return ToolResult("You do not have the floor, so just end with your reply.", is_error=True)
        line.bus.post(Told(masked(summary), line.actor.id, kind="hand back"))
        return ToolResult("The commander goes on once you have ended your reply.")

    return Plan(hand_back)
