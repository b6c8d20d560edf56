"""The requests that wait for the user."""

import json
import re
from typing import Any

from orkas_host.base.text import escape_invisible
from orkas_host.console.routing import Fields, Name, Poll, RequestContext, Routes
from orkas_host.operations import approvals
from orkas_host.rendering import approval_requests
from orkas_host.safety.permissions.approval_request import ApprovalRequest
from orkas_host.safety.permissions.approvals import Answer
from orkas_host.safety.permissions.forms import FormField, fields_of
from orkas_host.safety.permissions.tool_sets import DESTRUCTIVE

_LOOKS_LIKE_JSON = re.compile(r"""^([-\d"\[{\s]|(true|false|null|NaN|Infinity)?$)|\s$""")


def watch(context: RequestContext) -> Poll:
    shown: dict[object, Fields] = {}

    def poll() -> Fields:
        nonlocal shown
        pending = {
            (request.id, request.asked_at): request for request in approvals.pending_requests(context.folders)
        }
        shown = {key: shown.get(key) or _card(each) for key, each in pending.items()}
        return {"pending": [*shown.values()]}

    return poll


def answer(
    context: RequestContext,
    id: str,
    answer: Answer,
    widely: bool = False,
    typed: dict[str, str] | None = None,
) -> Fields:
    _, grants = approvals.answer(context.folders, id, answer, widely=widely, typed=typed or {})
    granted = [f"{grant.agent or 'Every agent'} has {grant}." for grant in grants]
    said = (
        granted
        if len(grants) <= approval_requests.MAX_LISTED_GRANTS
        else [f"{len(grants)} tools are granted."]
    )
    return {"said": " ".join([*approval_requests.describe_answer(answer, ()), *said])}


def _card(request: ApprovalRequest) -> Fields:
    """Return a request for display, uncut and with every invisible character spelled out."""
    arguments = approval_requests.call_in(request)[1]
    return {
        "id": request.id,
        "kind": request.kind,
        "agent": approval_requests.requester(request),
        "action": escape_invisible(approval_requests.action_of(request)),
        "is_destructive": _is_destructive(request),
        "workspace": escape_invisible(request.workspace),
        "conversation": request.conversation,
        "expires_at": request.expires_at,
        "arguments": [_argument(name, value) for name, value in arguments.items()],
        "details": [*map(escape_invisible, approval_requests.details_of(request))],
        "questions": [escape_invisible(permission.question) for permission in request.needs],
        "answers": [
            {**choice._asdict(), "key": key, "form": [*map(_field, fields_of(choice.form))]}
            for key, choice in approval_requests.choices_by_key(request).items()
        ],
    }


def _field(field: FormField) -> Fields:
    return {
        "name": Name(field.name),
        "label": escape_invisible(field.label),
        "several": field.takes_several,
        "options": [[Name(value), escape_invisible(label)] for value, label in field.options.items()],
        "defaults": [*map(Name, field.defaults)],
    }


def _is_destructive(request: ApprovalRequest) -> bool:
    declared = (need.tool_groups.get(request.targets.get("tool", "")) for need in request.needs)
    return DESTRUCTIVE in declared or request.targets.get("class") == "destructive"


def _argument(name: str, value: Any) -> Fields:
    """A text is shown as it is, unless it could be taken for another value, as "123" could."""
    has_lines = isinstance(value, str) and "\n" in value
    is_plain = has_lines or (isinstance(value, str) and not _LOOKS_LIKE_JSON.search(value))
    lines = (value if is_plain else json.dumps(value, ensure_ascii=False, indent=2)).split("\n")
    size = f"{'text, ' if has_lines else ''}{len(lines):,} lines" if len(lines) > 1 else ""
    return {"name": escape_invisible(name), "size": size, "value": "\n".join(map(escape_invisible, lines))}


ROUTES: Routes = {"WATCH /requests": watch, "POST /requests/answer": answer}
