"""How a request for approval is shown. Nothing in it is cut, and no character stays unseen."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.text import visible
from orkas_host.safety.permissions.approvals import Answer, ApprovalRequest
from orkas_host.safety.permissions.grants import Grant

Choice = tuple[Answer, bool]
"""With whether it is for the whole connector."""

_FOR_BOTH = "It works for {0}, and has no right that {0} lacks, so a lasting answer holds for both."


def fields(request: ApprovalRequest) -> dict[str, object]:
    tool, arguments = call_in(request)
    return {
        "kind": request.kind,
        "connector": request.targets.get("connector"),
        **asdict(request),
        "tool": tool,
        "arguments": arguments,
        "changes": _changes(request),
    }


def description(request: ApprovalRequest) -> list[str]:
    """The question comes last, where long arguments cannot push it out of sight."""
    deadline = time.strftime("%H:%M:%S", time.localtime(request.expires_at))
    lines = [
        f"Request {request.id}"
        + f", in conversation {request.conversation}" * bool(request.conversation)
        + f", which waits until {deadline}" * bool(request.expires_at),
        *(line for name, value in call_in(request)[1].items() for line in _argument(name, value)),
        f"{asker_of(request)} calls {what_is_called(request)}, in {request.workspace}",
        *details_of(request),
        *(need.question for need in request.needs),
    ]
    return [*map(visible, lines)]


def what_is_called(request: ApprovalRequest) -> str:
    if (tool := call_in(request)[0]) != request.tool:
        return f"{tool} of {request.targets['connector']}"
    return " ".join([tool, *(each for name, each in request.targets.items() if name != "class")])


def details_of(request: ApprovalRequest) -> list[str]:
    for_both = [_FOR_BOTH.format(request.parent)] * bool(request.parent and request.can_be_remembered)
    return [*for_both, *_changes(request), *(line for need in request.needs for line in need.details)]


def answers_to(request: ApprovalRequest) -> dict[str, Choice]:
    """Those that it can take, by their keys."""
    offers: list[tuple[bool, str, Choice]] = [
        (True, "o", ("once", False)),
        (request.can_be_remembered, "r", ("run", False)),
        (request.can_outlast_run, "a", ("always", False)),
        (request.can_be_widened, "c", ("always", True)),
        (True, "d", ("deny", False)),
    ]
    return {key: choice for holds, key, choice in offers if holds}


def with_commands(request: ApprovalRequest) -> list[str]:
    lasting = " [--run | --always]" if request.can_outlast_run else " [--run]" * request.can_be_remembered
    lasting += " [--connector]" * request.can_be_widened
    commands = f"orkas approvals allow {request.id}{lasting}, or: orkas approvals deny {request.id}"
    return [*description(request), f"To answer: {commands}"]


def asker_of(request: ApprovalRequest) -> str:
    return request.agent + f" (as {request.actor})" * (request.actor not in ("", request.agent))


def _argument(name: str, value: object) -> list[str]:
    """Each line of a long text is marked, so that none can pass for a part of the request."""
    if isinstance(value, str) and "\n" in value:
        return [f"  {name}:", *(f"    | {line}" for line in value.split("\n"))]
    return [f"  {name}: {json.dumps(value, ensure_ascii=False)}"]


def call_in(request: ApprovalRequest) -> tuple[str, Mapping[str, Any]]:
    """For a connector, its own tool and arguments."""
    if "tool" in request.targets:
        return request.targets["tool"], request.arguments.get("arguments", {})
    return request.tool, request.arguments


def _changes(request: ApprovalRequest) -> list[str]:
    """A config is in the vault alone, so how it has changed is worked out here, and never stored."""
    if not (request.lapsed_origin and (id := request.targets.get("connector"))):
        return list(request.changes)
    from orkas_host.connectors.display import changes
    from orkas_host.connectors.store import Connectors
    from orkas_host.safety.vault.store import Vault

    folders, lines = Folders.of_user(), [f"  See `orkas mcp show {id}`."]
    with suppress(OrkasError, KeyError):
        saved = Connectors(folders, Vault(folders, os.environ)).open(id).saved
        lines = changes(saved.earlier[request.lapsed_origin], saved.config)
    return [f"Your grant has lapsed, since the config of {id} has changed:", *lines, *request.changes]


def outcome(answer: Answer, grants: Sequence[Grant]) -> list[str]:
    said = {"once": "Allowed once.", "run": "Allowed for this run.", "always": "Allowed.", "deny": "Denied."}
    undo = (f"{each.agent} has {each}. To undo that: orkas grants revoke {each.id}" for each in grants)
    return [said[answer], *undo]
