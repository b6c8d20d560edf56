"""Ask the user about a connection while it waits. Questions about the same thing merge."""

import os
from dataclasses import dataclass, field, replace

import anyio

from orkas_host.base.folders import Folders
from orkas_host.engine.pipeline import Approver, RunningCall, ignore_progress
from orkas_host.engine.tools import ApprovalQuestion, Call, Decision
from orkas_host.safety.permissions.approver import UserApprover
from orkas_host.safety.permissions.rules import CONNECT
from orkas_host.safety.permissions.runs import Run

NOBODY_TO_ASK = Decision(False, "nobody to ask")


@dataclass(frozen=True)
class Requester:
    """The run that a child works for, and the call that has started it or that it serves now."""

    run: Run
    running: RunningCall | None = None
    approver: Approver | None = None
    """This takes the place of the call's own approver."""
    is_audited: bool = True
    turns: anyio.Lock = field(default_factory=anyio.Lock)

    async def ask(self, folders: Folders, question: ApprovalQuestion) -> Decision:
        if not self.run.can_ask:
            return NOBODY_TO_ASK
        run, running = self.run, self.running
        call = running.call if running else Call("", CONNECT.name, {})
        approver, progress = self.approver or UserApprover(folders, run).ask, ignore_progress
        if running and not running.has_returned and not self.approver:
            if running.approver is None:
                return NOBODY_TO_ASK
            if run.conversation and not run.pid:
                async with self.turns:  # A conversation's log holds one open question for each call.
                    return await running.approver(call, question, progress)
            return await running.approver(_with_new_id(call), question, running.report_progress)
        return await approver(_with_new_id(call), question, progress)


def _with_new_id(call: Call) -> Call:
    """Each question needs an id of its own, or a late answer could reach the next."""
    return replace(call, id=os.urandom(4).hex())


@dataclass
class _SharedAnswer:
    lock: anyio.Lock = field(default_factory=anyio.Lock)
    answer: Decision | None = None


class OpenQuestions:
    """The children of one run share these."""

    def __init__(self) -> None:
        self._open: dict[ApprovalQuestion, _SharedAnswer] = {}
        self._unused: dict[ApprovalQuestion, Decision] = {}

    async def ask(self, folders: Folders, requester: Requester, question: ApprovalQuestion) -> Decision:
        if unused := self._unused.pop(question, None):
            return unused
        shared = self._open.setdefault(question, _SharedAnswer())
        async with shared.lock:
            if shared.answer is None:
                shared.answer = await requester.ask(folders, question)
                del self._open[question]
            return shared.answer

    def keep_for_next_call(self, question: ApprovalQuestion, answer: Decision) -> None:
        """Keep an answer of "once" that came too late for the child that had asked."""
        if answer.by.endswith("once"):
            self._unused[question] = answer
