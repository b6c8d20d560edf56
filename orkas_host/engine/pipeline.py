"""The one path of a tool call: validate, policy, approval, guards, execute, post-process, record."""

import json
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from secrets import token_hex
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from orkas_host.engine.tools import (
    ApprovalQuestion,
    Call,
    Decision,
    Plan,
    PlanError,
    ProgressCallback,
    Tool,
    ToolResult,
)

MAX_COMPLAINT = 300
MAX_REPEATS = 5
REPEATED = (
    "The call had to be made again, for want of something. Files that the first attempt made are still there."
)

Approver = Callable[[Call, ApprovalQuestion, ProgressCallback], Awaitable[Decision]]
Guard = Callable[[Call], str | None]
"""Can only refuse, by giving a reason."""

_JSON_TYPES = {"array": list, "boolean": bool, "integer": int, "object": dict}
_NOBODY = Decision(False, "nobody to ask", "This needs the user's approval, and nobody can be asked.")
_CHANGED = "What the call would do changed while it waited, so the approval has lapsed. Call again."


@dataclass(frozen=True)
class Stages:
    policy: Callable[[Call], Decision | ApprovalQuestion]
    approver: Approver | None
    guards: Sequence[Guard]
    post_process: Callable[[ToolResult], Awaitable[ToolResult]]
    record: Callable[[Call, Decision | None, str], None]
    """Told of a call's outcome, and before that of the start of one that can have effects."""
    explain: Callable[[Exception], str]
    around: Callable[[], AbstractAsyncContextManager[object]] = nullcontext
    """Each call is planned, executed and post-processed inside this."""


@dataclass
class _Progress:
    call: Call
    starting: Callable[[], None]
    decision: Decision | None = None
    outcome: str = "invalid"
    """What to record if the call ends here."""


async def ignore_progress(*_progress: object) -> None:
    """The `ProgressCallback` of a caller that shows no progress."""


class Pipeline:
    """A refusal or a failure is a result that the model can act on."""

    def __init__(self, tools: Iterable[Tool], stages: Stages) -> None:
        self._tools = {tool.signature.name: tool for tool in tools}
        self.signatures = [tool.signature for tool in self._tools.values()]
        self._validators = {each.name: Draft202012Validator(each.schema) for each in self.signatures}
        self._stages = stages

    async def call(
        self,
        name: str,
        arguments: Mapping[str, Any],
        tell: ProgressCallback = ignore_progress,
        *,
        id: str = "",
        starting: Callable[[], None] = lambda: None,
    ) -> ToolResult:
        """`starting` is the last thing before the call can have an effect."""
        given = self._as_meant(name, arguments)
        result = await self._attempt(_Progress(Call(id or token_hex(4), name, given), starting), tell)
        for _ in range(MAX_REPEATS):
            if not result.asks_to_repeat:
                break
            progress = _Progress(Call(id or token_hex(4), name, given), starting)
            again = await self._attempt(progress, tell)
            if progress.outcome == "refused":
                return ToolResult(f"{result.text}\n{again.text}", result.is_error, code=again.code)
            result = again if again.asks_to_repeat else replace(again, text=f"{again.text}\n{REPEATED}")
        return result

    def _as_meant(self, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Models send null for the arguments that they mean to leave out, and confuse JSON with strings."""
        schemas = self._tools[name].signature.parameters if name in self._tools else {}
        given = {key: value for key, value in arguments.items() if value is not None}
        for key, value in given.items():
            wanted = str(schemas.get(key, {}).get("type"))
            if wanted == "string" and type(value) is int:
                given[key] = str(value)
            elif isinstance(value, str) and (kind := _JSON_TYPES.get(wanted)):
                with suppress(ValueError, RecursionError):
                    given[key] = parsed if type(parsed := json.loads(value)) is kind else value
        return given

    async def _attempt(self, progress: _Progress, tell: ProgressCallback) -> ToolResult:
        try:
            async with self._stages.around():
                return await self._stages.post_process(await self._result(progress, tell))
        finally:
            self._record_end(progress)

    async def _result(self, progress: _Progress, tell: ProgressCallback) -> ToolResult:
        try:
            return await self._advance(progress, tell)
        except PlanError as error:
            progress.call = replace(progress.call, meanings=error.meanings)
            return self._failure(progress, error.cause)
        except Exception as error:
            return self._failure(progress, error)

    def _failure(self, progress: _Progress, error: Exception) -> ToolResult:
        progress.outcome = "failed"
        return ToolResult(self._stages.explain(error), True, code=str(getattr(error, "code", "system")))

    async def _advance(self, progress: _Progress, tell: ProgressCallback) -> ToolResult:
        if complaint := self._complaint(progress.call):
            return ToolResult(complaint, True, code="bad_arguments")
        tool = self._tools[progress.call.tool]
        progress.outcome = "withdrawn"
        plan = await tool.plan(**progress.call.arguments)
        call = progress.call = replace(progress.call, meanings=plan.meanings, needs=plan.needs)
        ruling = self._stages.policy(call)
        if isinstance(ruling, ApprovalQuestion):
            ruling, plan = await self._approval(call, plan, ruling, tell)
        decision = progress.decision = self._guarded(call, ruling) if ruling.allowed else ruling
        if not decision.allowed:
            progress.outcome = "refused"
            return ToolResult(
                decision.reason, True, code="consent_needed" if decision == _NOBODY else "refused"
            )
        if not tool.signature.read_only:
            self._stages.record(call, decision, "started")  # What cannot be recorded does not run.
        progress.starting()
        progress.outcome = "cancelled"
        result = await plan.execute(tell)
        progress.outcome = "failed" if result.is_error else "done"
        return result

    def _complaint(self, call: Call) -> str | None:
        if call.tool not in self._tools:
            return f"There is no tool {call.tool!r}. The tools are {', '.join(self._tools)}."
        if self._tools[call.tool].signature.plainly_takes(call.arguments):
            return None
        error = best_match(self._validators[call.tool].iter_errors(call.arguments))
        if error is None:
            return None
        where = f"{'.'.join(map(str, error.path))}: " if error.path else ""
        takes = ", ".join(self._tools[call.tool].signature.parameters)
        return f"Bad arguments: {where}{error.message[-MAX_COMPLAINT:]}. {call.tool} takes {takes}."

    async def _approval(
        self, call: Call, plan: Plan, question: ApprovalQuestion, tell: ProgressCallback
    ) -> tuple[Decision, Plan]:
        """Gives the plan as it is after the wait, since the files that it named may have been replaced."""
        if self._stages.approver is None:
            return _NOBODY, plan
        answer = await self._stages.approver(call, question, tell)
        if not answer.allowed:
            return answer, plan
        # Consent covers what was shown, and minutes may have passed.
        fresh = await self._tools[call.tool].plan(**call.arguments)
        is_same = fresh.meanings == plan.meanings and set(fresh.needs) <= set(plan.needs)
        match self._stages.policy(call):
            case Decision(allowed=False) as refusal:
                return refusal, plan
            case ApprovalQuestion(needs) if not set(needs) <= set(question.needs):
                is_same = False
        return answer if is_same else Decision(False, "lapsed approval", _CHANGED), fresh

    def _guarded(self, call: Call, allowance: Decision) -> Decision:
        reason = next(filter(None, (guard(call) for guard in self._stages.guards)), None)
        return Decision(False, "guard", reason) if reason else allowance

    def _record_end(self, progress: _Progress) -> None:
        try:
            self._stages.record(progress.call, progress.decision, progress.outcome)
        except Exception as error:  # The call has happened, so its result must still be given.
            self._stages.explain(error)
