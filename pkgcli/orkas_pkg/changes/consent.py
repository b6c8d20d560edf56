"""Ask for consent: in the terminal for the user's command, and by an approval request for an agent's."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from orkas_host.base.errors import ConsentNeededError, OrkasError, describe_error
from orkas_host.base.terminal import can_ask, confirm
from orkas_host.base.text import escape_invisible
from orkas_host.packages.registry import ASK_BY_REQUEST
from orkas_host.safety.permissions.callers import caller, calling_run
from orkas_host.safety.permissions.runs import USER, Run
from orkas_pkg.changes.context import ChangeContext


def asks_by_request() -> bool:
    return ASK_BY_REQUEST in os.environ


def ask(context: ChangeContext, package: str, question: str, details: Sequence[str] = ()) -> None:
    """Return only with the user's consent. An agent's `--yes` only posts an approval request."""
    for line in details:
        print(escape_invisible(line), file=sys.stderr)
    agent = caller(context.folders)
    if agent == USER and not asks_by_request():
        confirm(question, yes=context.yes)
    elif context.yes or can_ask() or asks_by_request():
        _request_approval(context, agent, package, question, details)
    else:
        raise ConsentNeededError(f"{question} Add --yes to ask the user for their approval.")


def _request_approval(
    context: ChangeContext, agent: str, package: str, question: str, details: Sequence[str]
) -> None:
    """Send the request through the tool pipeline, as a call that always asks and then does nothing."""
    import anyio

    from orkas_host.engine import tools
    from orkas_host.engine.pipeline import Pipeline, Stages
    from orkas_host.safety.permissions.approver import UserApprover
    from orkas_host.safety.permissions.audit import Audit

    run = Run(agent, Path.cwd(), os.environ)
    if open_run := calling_run(context.folders):  # With its id, `orkas exec` asks in its own terminal.
        run = replace(run, id=open_run.id, pid=open_run.pid)
    permissions = (tools.Permission("package", question, details=tuple(details)),)
    decided_by = []

    async def plan(package: str) -> tools.Plan:
        return tools.Plan(do_nothing, {"package": tools.ResolvedArgument((package,))}, permissions)

    async def do_nothing(_report_progress: object) -> tools.ToolResult:
        return tools.ToolResult("")

    async def unchanged(result: tools.ToolResult) -> tools.ToolResult:
        return result

    async def report_progress(message: str | None, *_progress: object) -> None:
        print(message, file=sys.stderr, flush=True)

    def record(call: tools.Call, decision: tools.Decision | None, outcome: str) -> None:
        decided_by.append(decision and decision.by)
        Audit(context.folders).record(run, call, decision, outcome)

    approver = UserApprover(context.folders, run).ask
    stages = Stages(
        lambda _: tools.ApprovalQuestion(permissions),
        approver,
        (),
        unchanged,
        record,
        describe_error,
        validates=False,
    )
    tool = tools.Tool(tools.Signature(context.action, "", {"package": {}}), plan)
    pipeline = Pipeline([tool], stages)
    result = anyio.run(pipeline.call, context.action, {"package": package}, report_progress)
    if "timeout" in decided_by:
        raise ConsentNeededError(result.text)
    if result.is_error:
        raise OrkasError("declined" if result.code == "refused" else result.code, result.text)
