"""How a request for approval is shown. Nothing in it is cut, and no character stays unseen."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any, NamedTuple

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.text import escape_invisible
from orkas_host.engine.tools import REMOTE
from orkas_host.safety.permissions.approval_request import BUDGET, INPUT, ApprovalRequest
from orkas_host.safety.permissions.approvals import Answer
from orkas_host.safety.permissions.forms import FormField, Schema, fields_of
from orkas_host.safety.permissions.grants import CONNECTOR, Grant, granted_connector, split_subject
from orkas_host.safety.permissions.tool_sets import describe_groups

MAX_LISTED_GRANTS = 3

_FOR_BOTH = "It works for {0}, and has no right that {0} lacks, so a lasting answer holds for both."


class Choice(NamedTuple):
    label: str
    answer: Answer
    widely: bool = False
    """The answer covers the whole connector or domain."""
    form: Schema | None = None
    """The user fills this in before the answer is given."""


def fields(request: ApprovalRequest) -> dict[str, object]:
    tool, arguments = call_in(request)
    return {
        "kind": request.kind,
        "connector": request.targets.get("connector"),
        "host": request.host,
        **asdict(request),
        "needs": [
            {name: value for name, value in vars(need).items() if name != "tool_terms"}
            for need in request.needs
        ],
        "tool": tool,
        "arguments": arguments,
        "changes": _changes(request),
    }


def description(request: ApprovalRequest) -> list[str]:
    """Describe a request. The question comes last, where long arguments cannot push it out of sight."""
    deadline = time.strftime("%H:%M:%S", time.localtime(request.expires_at))
    where = f", in conversation {request.conversation}" if request.conversation else ""
    until = f", which waits until {deadline}" if request.expires_at else ""
    lines = [
        f"Request {request.id}{where}{until}",
        *_arguments(request),
        f"{requester(request)} {action_of(request)}, in {request.workspace}",
        *details_of(request),
        *(permission.question for permission in request.needs),
    ]
    return [*map(escape_invisible, lines)]


def essentials(request: ApprovalRequest) -> list[str]:
    """Describe a request for a small place, without what its connector says of its own tools."""
    details = _changes(request) if request.tool_set_form else details_of(request)
    questions = (permission.question for permission in request.needs)
    return [*map(escape_invisible, (*_arguments(request), f"In {request.workspace}", *details, *questions))]


def action_of(request: ApprovalRequest) -> str:
    """A server that starts, and a build, connect outside any call."""
    from orkas_host.safety.permissions.rules import CONNECT  # Slow to import.

    if request.kind == BUDGET:
        return "has reached its budget"
    return "runs a server or a build" if request.tool == CONNECT.name else f"calls {call_name(request)}"


def call_name(request: ApprovalRequest) -> str:
    if (tool := call_in(request)[0]) != request.tool:
        return f"{tool} of {request.targets['connector']}"
    return " ".join(
        [tool, *(each for name, each in request.targets.items() if name not in ("class", REMOTE))]
    )


def details_of(request: ApprovalRequest) -> list[str]:
    for_both = [_FOR_BOTH.format(request.parent)] if request.parent and request.can_be_remembered else []
    groups = describe_groups(request.needs[0].tool_groups)
    return [
        *(["The connector's tools:", *groups] if groups else []),
        *for_both,
        *_changes(request),
        *(line for need in request.needs for line in need.details),
        *(f"Field {field.name}: {describe_field(field)}" for field in fields_of(request.form)),
    ]


def describe_field(field: FormField) -> str:
    options = [value if value == label else f"{value} = {label}" for value, label in field.options.items()]
    kind = field.schema.get("format") or field.schema.get("type", "")
    hints = [
        " | ".join(options) or ("" if kind == "string" else kind),
        "several with commas" if field.takes_several else "",
        f"default: {', '.join(field.defaults)}"
        if field.defaults
        else ""
        if field.is_required
        else "optional",
    ]
    shown = ". ".join(filter(None, hints))
    return escape_invisible(f"{field.label} ({shown})" if shown else field.label)


def choices_by_key(request: ApprovalRequest) -> dict[str, Choice]:
    """Return the choices that the request allows, by the key that picks each."""
    if request.kind == INPUT:
        label = "Open the page" if request.form is None else "Answer"
        return {"y": Choice(label, "once", form=request.form), "d": Choice("Decline", "deny")}
    whole = domain_of(request) if request.host else "whole connector"
    choices: list[tuple[object, str, Choice]] = [
        (True, "o", Choice("Allow once", "once")),
        (request.can_be_remembered, "r", Choice("For this run", "run")),
        (request.can_outlast_run, "a", Choice("Always", "always")),
        (request.can_be_widened, "w" if request.host else "c", Choice(f"Always, {whole}", "always", True)),
        (request.tool_set_form, "t", Choice("Choose tools", "always", form=request.tool_set_form)),
        (True, "d", Choice("Deny", "deny")),
    ]
    return {key: choice for holds, key, choice in choices if holds}


def with_commands(request: ApprovalRequest) -> list[str]:
    flags = " [--run]" if request.can_be_remembered else ""
    flags = " [--run | --always]" if request.can_outlast_run else flags
    if request.can_be_widened:
        flags += f" [--domain, for {domain_of(request)}]" if request.host else " [--connector]"
    if request.tool_set_form:
        flags += " [--read-only] [--all-tools] [--tool NAME]... [--all-agents]"
    if fields_of(request.form):
        flags += " [--field NAME=VALUE]..."
    commands = f"orkas approvals allow {request.id}{flags}, or: orkas approvals deny {request.id}"
    return [*description(request), f"To answer: {commands}"]


def domain_of(request: ApprovalRequest) -> str:
    """Return the pattern that a wide answer to a request about a host would grant."""
    return request.needs[0].wider.rpartition(" ")[2]


def requester(request: ApprovalRequest) -> str:
    return request.agent if request.actor in ("", request.agent) else f"{request.agent} (as {request.actor})"


def _arguments(request: ApprovalRequest) -> list[str]:
    return [line for name, value in call_in(request)[1].items() for line in _argument(name, value)]


def _argument(name: str, value: object) -> list[str]:
    """Each line of a long text is marked, so that none can pass for a part of the request."""
    if isinstance(value, str) and "\n" in value:
        return [f"  {name}:", *(f"    | {line}" for line in value.split("\n"))]
    return [f"  {name}: {json.dumps(value, ensure_ascii=False)}"]


def call_in(request: ApprovalRequest) -> tuple[str, Mapping[str, Any]]:
    """Return the tool and arguments. For a connector call, they are the connector's own."""
    if "tool" in request.targets:
        return request.targets["tool"], request.arguments.get("arguments", {})
    return request.tool, request.arguments


def _changes(request: ApprovalRequest) -> list[str]:
    """A config is in the vault alone, so how it has changed is worked out here, and never stored."""
    if not (request.lapsed_origin and (id := request.targets.get("connector"))):
        return list(request.changes)
    from orkas_host.connectors.display import describe_changes
    from orkas_host.connectors.store import Connectors
    from orkas_host.safety.vault.store import Vault

    folders, lines = Folders.for_user(), [f"  See `orkas mcp show {id}`."]
    with suppress(OrkasError, KeyError):
        saved = Connectors(folders, Vault(folders, os.environ)).open(id).stored
        lines = describe_changes(saved.earlier[request.lapsed_origin], saved.config)
    return [f"Your grant has lapsed, since the config of {id} has changed:", *lines, *request.changes]


def describe_answer(answer: Answer, grants: Sequence[Grant]) -> list[str]:
    texts = {"once": "Allowed once.", "run": "Allowed for this run.", "always": "Allowed.", "deny": "Denied."}
    return [texts[answer], *describe_grants(grants)]


def describe_grants(grants: Sequence[Grant]) -> list[str]:
    """Say what was granted, and how to undo it. Many of one connector's tools share a line."""
    if len(grants) > MAX_LISTED_GRANTS and all(grant.kind == CONNECTOR for grant in grants):
        connector, who = granted_connector(grants[0]), grants[0].agent
        tools = ", ".join(dict.fromkeys(split_subject(grant.subject)[1] for grant in grants))
        undo = f"orkas grants revoke --agent {who or 'all'} --connector {connector}"
        return [f"{who or 'Every agent'} may use these tools of {connector}: {tools}. To undo that: {undo}"]
    return [
        f"{grant.agent or 'Every agent'} has {grant}. To undo that: orkas grants revoke {grant.id}"
        for grant in grants
    ]
