"""The requests that wait for the user."""

import json
from typing import Any

from orkas_host.app import request_reports, talking
from orkas_host.base.text import visible
from orkas_host.console.routing import Desk, Fields, Look, Routes
from orkas_host.safety.approvals import Answer, Request
from orkas_host.safety.unsupervised import pending_requests


def watch(desk: Desk) -> Look:
    shown: dict[object, Fields] = {}

    def look() -> Fields:
        nonlocal shown
        pending = {(each.id, each.asked_at): each for each in pending_requests(desk.folders)}
        shown = {key: shown.get(key) or _card(each) for key, each in pending.items()}
        return {"pending": [*shown.values()]}

    return look


def answer(desk: Desk, id: str, answer: Answer, widely: bool = False) -> Fields:
    grants = talking.answer(desk.folders, id, answer, widely=widely)
    return {
        "said": " ".join(
            [request_reports.outcome(answer, ())[0], *(f"{each.agent} has {each}." for each in grants)]
        )
    }


def _card(request: Request) -> Fields:
    """Nothing in it is cut, and no character stays unseen."""
    arguments = request_reports.call_in(request)[1]
    return {
        "id": request.id,
        "kind": request.kind,
        "agent": request_reports.asker_of(request),
        "call": visible(request_reports.what_is_called(request)),
        "workspace": visible(request.workspace),
        "conversation": request.conversation,
        "expires_at": request.expires_at,
        "arguments": [[visible(name), _shown(value)] for name, value in arguments.items()],
        "details": [*map(visible, request_reports.details_of(request))],
        "questions": [visible(need.question) for need in request.needs],
        "answers": [
            {"answer": choice[0], "widely": choice[1], "key": key}
            for key, choice in request_reports.answers_to(request).items()
        ],
    }


def _shown(value: Any) -> str:
    is_plain = isinstance(value, str) and value and value == value.strip(" ")
    text = value if is_plain else json.dumps(value, ensure_ascii=False, indent=2)
    return "\n".join(map(visible, text.split("\n")))


ROUTES: Routes = {"WATCH /inbox": watch, "POST /inbox/answer": answer}
