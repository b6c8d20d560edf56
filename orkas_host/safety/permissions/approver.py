"""Ask the user about a call: post an approval request, and wait for the answer."""

import json
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import anyio
from anyio.to_thread import run_sync

from orkas_host.base.diagnostics import write_diagnostic
from orkas_host.base.folders import Folders
from orkas_host.base.masking import map_strings, masked
from orkas_host.base.settings import APPROVAL_SECONDS, NOTIFY
from orkas_host.base.text import diff_lines
from orkas_host.engine.tools import ApprovalQuestion, Call, Decision, Permission, ProgressCallback
from orkas_host.safety.permissions.approvals import ApprovalRequest, Approvals, read_decision
from orkas_host.safety.permissions.grants import HOST, SECRET, Grant, Grants
from orkas_host.safety.permissions.notifications import notify
from orkas_host.safety.permissions.runs import Run

MAX_WAITING = 100
MAX_SHOWN = 1 << 20


class UserApprover:
    def __init__(self, folders: Folders, run: Run) -> None:
        self._folders = folders
        self._run = run
        self._waiting = 0

    async def ask(self, call: Call, question: ApprovalQuestion, on_progress: ProgressCallback) -> Decision:
        if len(json.dumps(call.arguments, ensure_ascii=False)) > MAX_SHOWN:
            reason = f"the user cannot review over {MAX_SHOWN:,} characters of arguments"
            return Decision(False, "limit", f"This needs approval, and {reason}. Put long input in a file.")
        if self._waiting >= MAX_WAITING:
            return Decision(False, "limit", f"{MAX_WAITING} of this run's calls already wait for the user.")
        self._waiting += 1
        try:
            decision = await self._wait(self._build_request(call, question), on_progress)
        except anyio.get_cancelled_exc_class():
            write_diagnostic(self._folders, "permissions", f"request {call.id} is withdrawn")
            raise
        finally:
            self._waiting -= 1
        if decision.allowed:
            await on_progress("Approved, and running")
        return decision

    def _build_request(self, call: Call, question: ApprovalQuestion) -> ApprovalRequest:
        run, now = self._run, time.time()
        can_be_parked = (
            run.conversation and not run.pid and question.permissions[0].kind not in (HOST, SECRET)
        )
        grants = Grants(self._folders).for_agent(run.agent, run.id)
        related = [
            (grant, need) for need in question.permissions for grant in grants if grant.has_subject_of(need)
        ]
        lapsed = related[-1:]
        return ApprovalRequest(
            id=call.id,
            agent=run.agent,
            run=run.id,
            workspace=str(run.workspace),
            tool=call.tool,
            arguments=map_strings(masked, dict(call.arguments)),
            targets=call.targets,
            needs=tuple(map(_masked, question.permissions)),
            asked_at=now,
            expires_at=None if can_be_parked else now + APPROVAL_SECONDS.read(self._folders),
            conversation=run.conversation,
            actor=run.actor,
            parent=run.parent,
            changes=[line for grant, need in lapsed for line in _describe_changes(grant, need)],
            lapsed_origin=next((grant.origin for grant, need in lapsed if grant.origin != need.origin), None),
        )

    async def _wait(self, request: ApprovalRequest, on_progress: ProgressCallback) -> Decision:
        seconds = (request.expires_at or math.inf) - request.asked_at
        notifies = self._waiting == 1 and NOTIFY.read(self._folders)  # One notification serves for a burst.
        with Approvals(self._folders).posted(request) as answers, anyio.move_on_after(seconds):
            write_diagnostic(
                self._folders, "permissions", f"request {request.id}: {request.agent} needs {request.kind}"
            )
            await on_progress(f"Waiting for the user's approval: orkas approvals allow {request.id}")
            async with anyio.create_task_group() as tasks:
                if notifies:
                    tasks.start_soon(partial(run_sync, notify, self._run, abandon_on_cancel=True))
                await anyio.wait_readable(answers.fileno())
                tasks.cancel_scope.cancel()
            return read_decision(answers)
        write_diagnostic(self._folders, "permissions", f"request {request.id} has timed out")
        advice = "Ask them to run `orkas approvals watch` in a terminal of their own, and call again."
        reason = f"The user did not answer within {seconds:g} s, so the call is denied. {advice}"
        return Decision(False, "timeout", reason)


def _masked(permission: Permission) -> Permission:
    details = tuple(map(masked, permission.details))
    return replace(permission, question=masked(permission.question), details=details)


def _describe_changes(grant: Grant, permission: Permission) -> Iterator[str]:
    for label in grant.outdated_terms(permission):
        yield f"Your grant has lapsed, since the tool {label} has changed:"
        yield from diff_lines(grant.terms[label].splitlines(), permission.terms[label].splitlines())
