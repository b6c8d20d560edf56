"""The requests that wait for the user."""

import json
from typing import Any

from orkas_host.base.text import escape_invisible
from orkas_host.console.routing import Fields, Name, Poll, RequestContext, Routes
from orkas_host.operations import approvals
from orkas_host.rendering import approval_requests
from orkas_host.safety.permissions.approval_request import ApprovalRequest
from orkas_host.safety.permissions.approvals import Answer
from orkas_host.safety.permissions.forms import FormField, fields_of
from orkas_host.safety.process.unsupervised import pending_requests


def watch(context: RequestContext) -> Poll:
    shown: dict[object, Fields] = {}

    def poll() -> Fields:
        nonlocal shown
        pending = {(request.id, request.asked_at): request for request in pending_requests(context.folders)}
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
        "call": escape_invisible(approval_requests.call_name(request)),
        "workspace": escape_invisible(request.workspace),
        "conversation": request.conversation,
        "expires_at": request.expires_at,
        "arguments": [[escape_invisible(name), _shown(value)] for name, value in arguments.items()],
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


def _shown(value: Any) -> str:
    is_plain = isinstance(value, str) and value and value == value.strip(" ")
    text = value if is_plain else json.dumps(value, ensure_ascii=False, indent=2)
    return "\n".join(map(escape_invisible, text.split("\n")))


ROUTES: Routes = {"WATCH /inbox": watch, "POST /inbox/answer": answer}
