"""The one path of a tool call: validate, policy, approval, guards, execute, post-process, record."""

import json
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from secrets import token_hex
from typing import Any

from orkas_host.engine.tools import (
    PLAN_OUTDATED,
    ApprovalQuestion,
    Call,
    Decision,
    Plan,
    PlanError,
    ProgressCallback,
    Signature,
    Tool,
    ToolResult,
)

MAX_SCHEMA_ERROR = 300
MAX_LENGTHS = {"query": 100_000} | dict.fromkeys(
    ("connector", "cursor", "cwd", "job", "package", "path", "script", "skill", "tool"), 5000
)
"""These arguments are searched for or quoted back, so an absurd one is refused before that."""
MAX_REPEATS = 5
REPEATED = "The call lacked a dependency, and was run again. Files from the first attempt are still there."

Approver = Callable[[Call, ApprovalQuestion, ProgressCallback], Awaitable[Decision]]
Guard = Callable[[Call], str | None]
"""A guard returns a reason to refuse the call, or None. It cannot allow one."""

_JSON_TYPES = {"array": list, "boolean": bool, "integer": int, "object": dict}
_NO_APPROVER = Decision(False, "nobody to ask", "This needs the user's approval, and nobody can be asked.")
_LAPSED = "What the call would do changed while it waited, so the approval has lapsed. Call again."


@dataclass(frozen=True)
class Stages:
    policy: Callable[[Call], Decision | ApprovalQuestion]
    approver: Approver | None
    guards: Sequence[Guard]
    post_process: Callable[[ToolResult], Awaitable[ToolResult]]
    record: Callable[[Call, Decision | None, str], None]
    """Records a call's outcome and, before that, the start of a call that can have effects."""
    describe_error: Callable[[Exception], str]
    call_context: Callable[[], AbstractAsyncContextManager[object]] = nullcontext
    """Each call is planned, executed and post-processed inside this."""
    validates: bool = True
    """Arguments that the host itself has built need no validation."""


@dataclass
class RunningCall:
    """What a tool needs to ask about a right that shows only while it runs, such as a host to connect to."""

    call: Call
    signature: Signature
    approver: Approver | None
    report_progress: ProgressCallback
    has_returned: bool = False


running_call = ContextVar[RunningCall | None]("running_call", default=None)


@dataclass
class _Attempt:
    call: Call
    on_start: Callable[[], None]
    report_progress: ProgressCallback
    decision: Decision | None = None
    outcome: str = "invalid"
    """The outcome to record if the attempt ends now."""


class _RefusedError(Exception):
    def __init__(self, decision: Decision) -> None:
        self.decision = decision


async def ignore_progress(*_progress: object) -> None:
    """Discard progress, for a caller that shows none."""


class Pipeline:
    """Runs tool calls. A refusal or a failure becomes a result that the model can act on."""

    def __init__(self, tools: Iterable[Tool], stages: Stages) -> None:
        self._tools = {tool.signature.name: tool for tool in tools}
        self.signatures = [tool.signature for tool in self._tools.values()]
        self._validators: dict[str, Any] = {}
        self._stages = stages

    async def call(
        self,
        name: str,
        arguments: Mapping[str, Any],
        report_progress: ProgressCallback = ignore_progress,
        *,
        id: str = "",
        on_start: Callable[[], None] = lambda: None,
    ) -> ToolResult:
        """Make the call, and repeat it if its result asks for that. `on_start` precedes each execution."""
        arguments = self._coerce_arguments(name, arguments)

        def new_attempt() -> _Attempt:
            return _Attempt(Call(id or token_hex(4), name, arguments), on_start, report_progress)

        result = await self._run_and_record(new_attempt())
        for _ in range(MAX_REPEATS):
            if not result.asks_to_repeat:
                break
            again = await self._run_and_record(attempt := new_attempt())
            if result.code == PLAN_OUTDATED or again.asks_to_repeat:
                result = again
            elif attempt.outcome == "refused":
                return ToolResult(f"{result.text}\n{again.text}", result.is_error, code=again.code)
            else:
                return replace(again, text=f"{again.text}\n{REPEATED}")
        return result

    def _coerce_arguments(self, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Drop the nulls that models send for unused arguments, and undo their mixing of JSON and text."""
        schemas = self._tools[name].signature.parameters if name in self._tools else {}
        coerced = {key: value for key, value in arguments.items() if value is not None}
        for key, value in coerced.items():
            wanted = str(schemas.get(key, {}).get("type"))
            if wanted == "string" and type(value) is int:
                coerced[key] = str(value)
            elif isinstance(value, str) and (kind := _JSON_TYPES.get(wanted)):
                with suppress(ValueError, RecursionError):
                    coerced[key] = parsed if type(parsed := json.loads(value)) is kind else value
        return coerced

    async def _run_and_record(self, attempt: _Attempt) -> ToolResult:
        try:
            async with self._stages.call_context():
                return await self._stages.post_process(await self._run_to_result(attempt))
        finally:
            try:
                self._stages.record(attempt.call, attempt.decision, attempt.outcome)
            except Exception as error:  # The call has happened, so its result must still be given.
                self._stages.describe_error(error)

    async def _run_to_result(self, attempt: _Attempt) -> ToolResult:
        try:
            return await self._run_stages(attempt)
        except _RefusedError as refusal:
            attempt.decision, attempt.outcome = refusal.decision, "refused"
            code = "consent_needed" if refusal.decision == _NO_APPROVER else "refused"
            return ToolResult(refusal.decision.reason, True, code=code)
        except PlanError as error:
            attempt.call = replace(attempt.call, resolved_arguments=error.resolved_arguments)
            return self._failure(attempt, error.cause)
        except Exception as error:
            return self._failure(attempt, error)

    def _failure(self, attempt: _Attempt, error: Exception) -> ToolResult:
        attempt.outcome = "failed"
        return ToolResult(
            self._stages.describe_error(error), True, code=str(getattr(error, "code", "system"))
        )

    async def _run_stages(self, attempt: _Attempt) -> ToolResult:
        if self._stages.validates and (problem := self._validate(attempt.call)):
            return ToolResult(problem, True, code="bad_arguments")
        attempt.outcome = "withdrawn"
        plan = await self._plan(attempt)
        call = attempt.call
        decision = self._check_policy(call)
        if isinstance(decision, ApprovalQuestion):
            decision, plan = await self._ask_approval(attempt, decision)
        self._check_guards(call)
        attempt.decision = decision
        if not self._tools[call.tool].signature.read_only:
            self._stages.record(call, decision, "started")  # What cannot be recorded does not run.
        attempt.on_start()
        attempt.outcome = "cancelled"
        result = await self._execute(plan, attempt)
        attempt.outcome = "failed" if result.is_error else "done"
        return result

    async def _execute(self, plan: Plan, attempt: _Attempt) -> ToolResult:
        signature = self._tools[attempt.call.tool].signature
        running = RunningCall(attempt.call, signature, self._stages.approver, attempt.report_progress)
        token = running_call.set(running)
        try:
            return await plan.execute(attempt.report_progress)
        finally:
            running.has_returned = True
            running_call.reset(token)

    def _validate(self, call: Call) -> str | None:
        """Return what is wrong with the tool's name or the arguments, if anything is."""
        if call.tool not in self._tools:
            return (
                f"There is no tool {call.tool[:MAX_SCHEMA_ERROR]!r}. The tools are {', '.join(self._tools)}."
            )
        signature = self._tools[call.tool].signature
        for name, value in call.arguments.items():
            if isinstance(value, str) and len(value) > MAX_LENGTHS.get(name, len(value)):
                return f"Bad arguments: {name} has over {MAX_LENGTHS[name]:,} characters."
        if call.tool not in self._validators:
            from jsonschema_rs import Draft202012Validator  # Slow to import, and `skill run` does without.

            self._validators[call.tool] = Draft202012Validator(dict(signature.schema))
        try:
            self._validators[call.tool].validate(call.arguments)
        except ValueError as error:
            path = ".".join(map(str, getattr(error, "instance_path", ())))
            problem = getattr(error, "message", str(error))[-MAX_SCHEMA_ERROR:]
            where, takes = f"{path}: " if path else "", ", ".join(signature.parameters)
            return f"Bad arguments: {where}{problem}. {call.tool} takes {takes}."
        return None

    async def _plan(self, attempt: _Attempt) -> Plan:
        """Plan the call, and store what its arguments resolve to and what it needs in `attempt.call`."""
        call, planner = attempt.call, self._tools[attempt.call.tool].plan
        plan = await planner(**call.arguments)
        if plan.prepare:
            attempt.call = Call(call.id, call.tool, call.arguments, plan.resolved_arguments, plan.permissions)
            self._check_policy(attempt.call)
            self._check_guards(attempt.call)
            await plan.prepare()
            plan = await planner(**call.arguments)
        attempt.call = Call(call.id, call.tool, call.arguments, plan.resolved_arguments, plan.permissions)
        return plan

    def _check_policy(self, call: Call) -> Decision | ApprovalQuestion:
        ruling = self._stages.policy(call)
        if isinstance(ruling, Decision) and not ruling.allowed:
            raise _RefusedError(ruling)
        return ruling

    async def _ask_approval(self, attempt: _Attempt, question: ApprovalQuestion) -> tuple[Decision, Plan]:
        """Return the user's consent and a new plan, since files or tools may change during the wait."""
        if self._stages.approver is None:
            raise _RefusedError(_NO_APPROVER)
        shown = attempt.call
        answer = await self._stages.approver(shown, question, attempt.report_progress)
        if not answer.allowed:
            raise _RefusedError(answer)
        # Consent covers what was shown, so `attempt` keeps that call and its decider for the record.
        attempt.decision = answer
        plan = await self._plan(replace(attempt))
        ruling = self._check_policy(shown)
        asks_more = isinstance(ruling, ApprovalQuestion) and not set(ruling.permissions) <= set(
            question.permissions
        )
        if (
            asks_more
            or plan.resolved_arguments != shown.resolved_arguments
            or not set(plan.permissions) <= set(shown.permissions)
        ):
            raise _RefusedError(Decision(False, "lapsed approval", _LAPSED))
        return answer, plan

    def _check_guards(self, call: Call) -> None:
        for guard in self._stages.guards:
            if reason := guard(call):
                raise _RefusedError(Decision(False, "guard", reason))
