"""The requests that wait for the user."""

import json
from typing import Any

from orkas_host.base.text import visible
from orkas_host.console.routing import Fields, Look, RequestContext, Routes
from orkas_host.operations import approvals
from orkas_host.rendering import approval_requests
from orkas_host.safety.permissions.approvals import Answer, ApprovalRequest
from orkas_host.safety.process.unsupervised import pending_requests


def watch(desk: RequestContext) -> Look:
    shown: dict[object, Fields] = {}

    def look() -> Fields:
        nonlocal shown
        pending = {(each.id, each.asked_at): each for each in pending_requests(desk.folders)}
        shown = {key: shown.get(key) or _card(each) for key, each in pending.items()}
        return {"pending": [*shown.values()]}

    return look


def answer(desk: RequestContext, id: str, answer: Answer, widely: bool = False) -> Fields:
    _, grants = approvals.answer(desk.folders, id, answer, widely=widely)
    granted = (f"{grant.agent} has {grant}." for grant in grants)
    return {"said": " ".join([*approval_requests.outcome(answer, ()), *granted])}


def _card(request: ApprovalRequest) -> Fields:
    """Nothing in it is cut, and no character stays unseen."""
    arguments = approval_requests.call_in(request)[1]
    return {
        "id": request.id,
        "kind": request.kind,
        "agent": approval_requests.asker_of(request),
        "call": visible(approval_requests.what_is_called(request)),
        "workspace": visible(request.workspace),
        "conversation": request.conversation,
        "expires_at": request.expires_at,
        "arguments": [[visible(name), _shown(value)] for name, value in arguments.items()],
        "details": [*map(visible, approval_requests.details_of(request))],
        "questions": [visible(need.question) for need in request.needs],
        "answers": [
            {"answer": choice[0], "widely": choice[1], "key": key}
            for key, choice in approval_requests.answers_to(request).items()
        ],
    }


def _shown(value: Any) -> str:
    is_plain = isinstance(value, str) and value and value == value.strip(" ")
    text = value if is_plain else json.dumps(value, ensure_ascii=False, indent=2)
    return "\n".join(map(visible, text.split("\n")))


ROUTES: Routes = {"WATCH /inbox": watch, "POST /inbox/answer": answer}
