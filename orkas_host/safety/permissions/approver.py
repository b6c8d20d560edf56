"""Ask the user about a call: post an approval request, and wait for the answer."""

import json
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import astuple, replace
from typing import Self

import anyio

from orkas_host.base.diagnostics import write_diagnostic
from orkas_host.base.folders import Folders
from orkas_host.base.masking import map_strings, masked
from orkas_host.base.settings import APPROVAL_SECONDS, NOTIFY
from orkas_host.base.text import diff_lines
from orkas_host.engine.tools import REMOTE, ApprovalQuestion, Call, Decision, Permission, ProgressCallback
from orkas_host.safety.permissions.approval_request import FROM_RUNNING_CODE, ApprovalRequest
from orkas_host.safety.permissions.approvals import Approvals, read_decision
from orkas_host.safety.permissions.desktop import ask_on_desktop
from orkas_host.safety.permissions.grants import Grant, Grants
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.permissions.unseen_requests import PostedRequest, UnseenRequests
from orkas_host.safety.process.tree import readable

MAX_WAITING = 100
MAX_SHOWN = 1 << 20
UNSEEN_SECONDS = 3
"""A request that nothing has shown to the user for this long has nobody to answer it."""
DESKTOP_DELAY_SECONDS = 1
"""The user's own command or chat gets this long to show its request, and then needs no dialog."""
NOBODY_ANSWERING = "nobody answering"


class UserApprover:
    def __init__(self, folders: Folders, run: Run, *, needs_a_viewer: bool = False) -> None:
        """With `needs_a_viewer`, a call that nobody sees returns, and its request waits for its repeat."""
        self._folders = folders
        self._run = run
        self._approvals = Approvals(folders)
        self._needs_a_viewer = needs_a_viewer
        self._waiting = 0
        self._unseen = UnseenRequests()
        self._desktop = anyio.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._unseen.close()

    async def ask(self, call: Call, question: ApprovalQuestion, on_progress: ProgressCallback) -> Decision:
        if len(json.dumps(call.arguments, ensure_ascii=False)) > MAX_SHOWN:
            reason = f"the user cannot review over {MAX_SHOWN:,} characters of arguments"
            return Decision(False, "limit", f"This needs approval, and {reason}. Put long input in a file.")
        key = json.dumps(
            [call.tool, call.arguments, call.targets, astuple(question)], sort_keys=True, default=str
        )
        if late := self._unseen.take_answer(key):
            return late
        posted = self._unseen.take(key)
        if posted is None and self._waiting + len(self._unseen) >= MAX_WAITING:
            return Decision(False, "limit", f"{MAX_WAITING} of this run's calls already wait for the user.")
        posted = posted or self._post(self._build_request(call, question))
        self._waiting += 1
        try:
            decision = await self._wait(posted, on_progress)
            if decision.by == NOBODY_ANSWERING:
                self._unseen.keep(key, posted)
        except anyio.get_cancelled_exc_class():
            write_diagnostic(self._folders, "permissions", f"request {posted.request.id} is withdrawn")
            raise
        finally:
            self._waiting -= 1
            posted.cleanup.close()
        if decision.allowed:
            await on_progress("Approved, and running")
        return decision

    def _post(self, request: ApprovalRequest) -> PostedRequest:
        answers = (cleanup := ExitStack()).enter_context(self._approvals.posted(request))
        message = f"request {request.id}: {request.agent} needs {request.kind}"
        write_diagnostic(self._folders, "permissions", message)
        return PostedRequest(request, answers, cleanup)

    def _build_request(self, call: Call, question: ApprovalQuestion) -> ApprovalRequest:
        run, now = self._run, time.time()
        can_be_parked = (
            run.conversation and not run.pid and question.permissions[0].kind not in FROM_RUNNING_CODE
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
            workspace=call.targets.get(REMOTE, str(run.workspace)),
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

    async def _wait(self, posted: PostedRequest, on_progress: ProgressCallback) -> Decision:
        request = posted.request
        with anyio.move_on_after((request.expires_at or math.inf) - time.time()):
            await on_progress(f"Waiting for the user's approval: orkas approvals allow {request.id}")
            notifies = NOTIFY.read(self._folders)
            async with anyio.create_task_group() as tasks:
                if notifies:
                    tasks.start_soon(self._show_on_desktop, request)
                is_answered = await self._wait_while_seen(posted)
                tasks.cancel_scope.cancel()
            return read_decision(posted.answers) if is_answered else _nobody_answering(request)
        write_diagnostic(self._folders, "permissions", f"request {request.id} has timed out")
        seconds = (request.expires_at or math.inf) - request.asked_at
        advice = "Ask them to run `orkas approvals watch` in a terminal of their own, and call again."
        reason = f"The user did not answer within {seconds:g} s, so the call is denied. {advice}"
        return Decision(False, "timeout", reason)

    async def _wait_while_seen(self, posted: PostedRequest) -> bool:
        """Return True once there is an answer, or False if nothing shows the request to the user."""
        while True:
            with anyio.move_on_after(UNSEEN_SECONDS if self._needs_a_viewer else math.inf):
                await anyio.wait_readable(posted.answers.fileno())
                return True
            is_seen = self._desktop.locked() or self._approvals.is_seen(posted.request.id)
            if not (is_seen or posted.request.has_expired or readable([posted.answers], 0)):
                return False

    async def _show_on_desktop(self, request: ApprovalRequest) -> None:
        if not self._run.pid:
            await anyio.sleep(DESKTOP_DELAY_SECONDS)
            if self._approvals.is_seen(request.id):
                return
        async with self._desktop:  # One answer may settle the run's other requests.
            await ask_on_desktop(self._folders, self._run, request.id)


def _nobody_answering(request: ApprovalRequest) -> Decision:
    reason = (
        "This call has not run. It needs the user's approval, and nothing that shows requests is open. "
        "Tell the user to run `orkas approvals watch` in a terminal of their own, or `orkas console`. "
        f"The request {request.id} waits there. Once they have answered it, make the same call again."
    )
    return Decision(False, NOBODY_ANSWERING, reason)


def _masked(permission: Permission) -> Permission:
    details = tuple(map(masked, permission.details))
    return replace(permission, question=masked(permission.question), details=details)


def _describe_changes(grant: Grant, permission: Permission) -> Iterator[str]:
    for label in grant.outdated_terms(permission):
        yield f"Your grant has lapsed, since the tool {label} has changed:"
        yield from diff_lines(grant.terms[label].splitlines(), permission.terms[label].splitlines())
