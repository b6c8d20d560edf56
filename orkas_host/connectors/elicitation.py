"""Relays a server's questions to the user as requests. The agent sees neither them nor the answers."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import anyio
from anyio.to_thread import run_sync
from mcp import types

from orkas_host.base.settings import APPROVAL_SECONDS
from orkas_host.connectors.resolved import ResolvedConnector
from orkas_host.engine.pipeline import ignore_progress, running_call
from orkas_host.engine.tools import ApprovalQuestion, Call, Permission, ProgressCallback, ResolvedArgument
from orkas_host.safety.permissions.approval_request import INPUT
from orkas_host.safety.permissions.approver import NOBODY_ANSWERING, UserApprover
from orkas_host.safety.permissions.desktop import desktop_environment
from orkas_host.safety.permissions.rules import CONNECT
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.process.spawn import open_browser

MAX_CHARACTERS = 100_000

_UNANSWERED = (
    "The server asked the user a question, which nobody answered. To answer it, the user can keep "
    "`orkas approvals watch` open in a terminal of their own while this call is made again."
)


@dataclass
class ServedCall:
    """The server asks in this call's name."""

    run: Run
    call: Call
    report_progress: ProgressCallback = ignore_progress
    extend_timeout: Callable[[float], None] = lambda _seconds: None
    notes: list[str] = field(default_factory=list)
    questions: list[anyio.CancelScope] = field(default_factory=list)


class Elicitations:
    def __init__(self, target: ResolvedConnector) -> None:
        self._target = target
        self._calls: list[ServedCall] = []
        self._one_at_a_time = anyio.Lock()

    @contextmanager
    def during_call(
        self, run: Run, report_progress: ProgressCallback, extend_timeout: Callable[[float], None]
    ) -> Iterator[list[str]]:
        """Yield the notes for the call's result. Its questions are withdrawn if it is given up."""
        call = running.call if (running := running_call.get()) else self._outside_any_call()
        self._calls.append(served := ServedCall(run, call, report_progress, extend_timeout))
        try:
            yield served.notes
        except BaseException:
            for question in served.questions:
                question.cancel()
            raise
        finally:
            self._calls = [each for each in self._calls if each is not served]

    async def ask(self, params: types.ElicitRequestParams) -> types.ElicitResult | types.ErrorData:
        """Ask in the name of the newest call, since the protocol does not say whose question it is."""
        if problem := _problem_with(params):
            return types.ErrorData(code=types.INVALID_PARAMS, message=problem)
        served = self._calls[-1] if self._calls else ServedCall(self._target.run, self._outside_any_call())
        with anyio.CancelScope() as question:
            served.questions.append(question)
            served.extend_timeout(APPROVAL_SECONDS.read(self._target.folders))
            async with self._one_at_a_time:
                result = await self._ask_user(served, params)
            served.extend_timeout(0)
            return result
        return types.ElicitResult(action="cancel")

    async def _ask_user(self, served: ServedCall, params: types.ElicitRequestParams) -> types.ElicitResult:
        folders, call = self._target.folders, served.call
        call = Call(os.urandom(4).hex(), call.tool, call.arguments, call.resolved_arguments)
        question = ApprovalQuestion((_permission(self._target.id, params),))
        with UserApprover(folders, served.run, needs_a_viewer=True) as approver:
            decision = await approver.ask(call, question, served.report_progress)
        if decision.by in (NOBODY_ANSWERING, "timeout", "limit"):
            served.notes.append(_UNANSWERED)
            return types.ElicitResult(action="cancel")
        if not decision.allowed:
            return types.ElicitResult(action="decline")
        if params.mode == "url":
            await run_sync(open_browser, params.url, desktop_environment(folders, served.run))
            return types.ElicitResult(action="accept")
        return types.ElicitResult(action="accept", content=dict(decision.values))

    def _outside_any_call(self) -> Call:
        return Call("", CONNECT.name, {}, {"connector": ResolvedArgument((self._target.id,))})


def _problem_with(params: types.ElicitRequestParams) -> str | None:
    if len(params.model_dump_json()) > MAX_CHARACTERS:
        return f"The user cannot review over {MAX_CHARACTERS:,} characters."
    if params.mode == "url" and not params.url.lower().startswith(("https://", "http://")):
        return "Only an http or https address can be opened."
    return None


def _permission(id: str, params: types.ElicitRequestParams) -> Permission:
    message = ["In the server's words:", *(f"  | {line}" for line in params.message.split("\n"))]
    if params.mode == "url":
        question = f"{id} asks you to open a page of {urlsplit(params.url).hostname} in your browser."
        return Permission(INPUT, question, details=[*message, f"The page: {params.url}"])
    question = f"{id} asks for your answer, which goes to that server alone."
    return Permission(INPUT, question, details=message, form=params.requested_schema)
