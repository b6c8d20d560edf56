"""Ask the user about a conversation's calls. Questions and answers are logged, so they outlast the host."""

import hashlib
from dataclasses import astuple, replace

from orkas_host.base.folders import Folders
from orkas_host.engine.events import Answered, Asked
from orkas_host.engine.state import Journal
from orkas_host.engine.tools import ApprovalQuestion, Call, Decision, ProgressCallback
from orkas_host.safety.permissions.approval_request import BUDGET
from orkas_host.safety.permissions.approver import UserApprover
from orkas_host.safety.permissions.runs import Run


class LoggedApprover:
    def __init__(self, folders: Folders, run: Run, journal: Journal) -> None:
        self._approver = UserApprover(folders, run)
        self._run = run
        self._journal = journal

    async def ask(
        self, call: Call, question: ApprovalQuestion, _on_progress: ProgressCallback | None = None
    ) -> Decision:
        # After a restart the same question gets the same id, and one that has changed gets another.
        asked = ascii((self._run.id, astuple(call), astuple(question)))
        request_id = hashlib.sha256(asked.encode()).hexdigest()[:8]
        if answer := self._journal.state.answers.get(request_id):
            return Decision(answer.allowed, answer.by, answer.reason)
        events = [Asked(call.id, request_id)]

        async def log_question(*_progress: object) -> None:
            if events:
                self._journal.add(events.pop())

        decision = await self._approver.ask(replace(call, id=request_id), question, log_question)
        is_budget = call.tool == BUDGET
        self._journal.add(
            Answered(call.id, request_id, decision.allowed, decision.by, decision.reason, is_budget)
        )
        return decision
