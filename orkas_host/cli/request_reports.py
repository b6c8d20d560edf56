"""How a request for approval is shown. Nothing in it is cut, and no character stays unseen."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict

from orkas_host.base.text import visible
from orkas_host.safety.approvals import Answer, Request
from orkas_host.safety.grants import Grant


def fields(request: Request) -> dict[str, object]:
    return {"kind": request.kind, "connector": request.targets.get("connector"), **asdict(request)}


def description(request: Request) -> list[str]:
    """The question comes last, where long arguments cannot push it out of sight."""
    targets = " ".join(request.targets.values())
    deadline = time.strftime("%H:%M:%S", time.localtime(request.expires_at))
    lines = [
        f"Request {request.id}, which waits until {deadline}",
        *(f"  {name}: {json.dumps(value, ensure_ascii=False)}" for name, value in request.arguments.items()),
        f"{request.agent} calls {request.tool} {targets}".rstrip() + f", in {request.workspace}",
        *(line for need in request.needs for line in (*need.details, need.question)),
    ]
    return [*map(visible, lines)]


def with_commands(request: Request) -> list[str]:
    lasting = " [--run | --always]" if request.can_be_remembered else ""
    commands = f"orkas approvals allow {request.id}{lasting}, or: orkas approvals deny {request.id}"
    return [*description(request), f"To answer: {commands}"]


def outcome(answer: Answer, grants: Sequence[Grant]) -> list[str]:
    said = {"once": "Allowed once.", "run": "Allowed for this run.", "always": "Allowed.", "deny": "Denied."}
    undo = (f"{each.agent} has {each}. To undo that: orkas grants revoke {each.id}" for each in grants)
    return [said[answer], *undo]
