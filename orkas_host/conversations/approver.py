"""A conversation's approver. Its questions and their answers are in the log, so they outlast the host."""

import hashlib
from dataclasses import replace

from orkas_host.base.folders import Folders
from orkas_host.engine.events import Answered, Asked
from orkas_host.engine.state import Journal
from orkas_host.engine.tools import ApprovalQuestion, Call, Decision, ProgressCallback
from orkas_host.safety.permissions.approver import UserApprover
from orkas_host.safety.permissions.runs import Run


class LoggedApprover:
    def __init__(self, folders: Folders, run: Run, journal: Journal) -> None:
        self._asker = UserApprover(folders, run)
        self._run = run
        self._journal = journal

    async def ask(self, call: Call, question: ApprovalQuestion, _tell: ProgressCallback) -> Decision:
        # After a restart the same question gets the same id, and one that has changed gets another.
        request = hashlib.sha256(ascii((self._run.id, call, question)).encode()).hexdigest()[:8]
        if answer := self._journal.state.answers.get(request):
            return Decision(answer.allowed, answer.by, answer.reason)
        events = [Asked(call.id, request)]

        async def posted(*_progress: object) -> None:
            if events:
                self._journal.add(events.pop())

        decision = await self._asker.ask(replace(call, id=request), question, posted)
        self._journal.add(Answered(call.id, request, decision.allowed, decision.by, decision.reason))
        return decision
