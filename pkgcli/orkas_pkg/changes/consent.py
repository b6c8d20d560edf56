"""Asking the user. Their own command asks in its terminal; an agent's posts a request for approval."""

import hashlib
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from orkas_host.base.errors import ConsentNeededError, OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.terminal import can_ask, confirm
from orkas_host.base.text import visible
from orkas_host.packages.records import Record
from orkas_host.packages.registry import ASK_BY_REQUEST
from orkas_host.safety.permissions.callers import caller, calling_run
from orkas_host.safety.permissions.runs import USER, Run


@dataclass(frozen=True)
class ConsentRequest:
    action: str
    """The command, such as `pkg update`."""
    package: str
    details: Sequence[str]
    question: str


def digests(record: Record) -> tuple[str, ...]:
    """What agreeing to the record's dependencies covers."""
    origin = record.release.origin
    return tuple(
        hashlib.sha256(ascii((origin.source, origin.subfolder, astuple(each))).encode()).hexdigest()
        for each in record.declarations
    )


def asks_by_request() -> bool:
    return ASK_BY_REQUEST in os.environ


def ask(folders: Folders, proposal: ConsentRequest, *, yes: bool) -> None:
    """Return only with the user's consent. An agent's `--yes` is no more than its wish to ask."""
    print(*map(visible, proposal.details), sep="\n", end="\n" if proposal.details else "", file=sys.stderr)
    agent = caller(folders)
    if agent == USER and not asks_by_request():
        confirm(proposal.question, yes=yes)
    elif yes or can_ask() or asks_by_request():
        _request_approval(folders, agent, proposal)
    else:
        raise ConsentNeededError(f"{proposal.question} Add --yes to ask the user for their approval.")


def _request_approval(folders: Folders, agent: str, proposal: ConsentRequest) -> None:
    import anyio

    from orkas_host.engine.tools import ApprovalQuestion, Call, Permission, ResolvedArgument
    from orkas_host.safety.permissions.approver import UserApprover
    from orkas_host.safety.permissions.audit import Audit

    async def tell(message: str | None, *_progress: object) -> None:
        print(message, file=sys.stderr, flush=True)

    run = Run(agent, Path.cwd(), os.environ)
    if open_run := calling_run(folders):  # So that `orkas exec` asks in its own terminal.
        run = replace(run, id=open_run.id, pid=open_run.pid)
    need = Permission("package", proposal.question, details=tuple(proposal.details))
    arguments: Mapping[str, str] = {"package": proposal.package}
    call = Call(
        os.urandom(4).hex(),
        proposal.action,
        arguments,
        {"package": ResolvedArgument((proposal.package,))},
        (need,),
    )
    decision = anyio.run(UserApprover(folders, run).ask, call, ApprovalQuestion((need,)), tell)
    Audit(folders).record(run, call, decision, "done" if decision.allowed else "refused")
    if decision.by == "timeout":
        raise ConsentNeededError(decision.reason)
    if not decision.allowed:
        raise OrkasError("declined", decision.reason)
