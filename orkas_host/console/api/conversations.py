"""Conversations, read from their logs as those grow."""

import json
from collections.abc import Iterator
from dataclasses import asdict

from orkas_host.base.text import shorten
from orkas_host.console.markdown import tree_of
from orkas_host.console.routing import Fields, Look, RequestContext, Routes
from orkas_host.conversations.log import LogReader
from orkas_host.engine.events import Finished, Logged, Replied, Told, Used
from orkas_host.groupchat.members import Members
from orkas_host.operations.conversation_logs import open_store
from orkas_host.operations.conversations import ConversationClient
from orkas_host.rendering.events import EventRenderer, label_for, title_of
from orkas_host.safety.permissions.runs import COMMANDER

MAX_SHOWN = 20_000


def listing(desk: RequestContext) -> Fields:
    found, problems = open_store(desk.folders).summaries()
    agents = [COMMANDER, *(each.name for each in Members(desk.folders).all())]
    return {
        "conversations": [*map(asdict, found)],
        "problems": problems,
        "agents": agents,
        "workspace": desk.workspace,
    }


def watch(desk: RequestContext, id: str) -> Look:
    """Each answer has the items from the number `first` on."""
    store, view, count = open_store(desk.folders), EventRenderer(is_full=True), 0
    tail = LogReader(store.log_of(id := store.find(id)))

    def look() -> Fields:
        nonlocal count
        items = [item for event in tail.read() if view.follow(event) for item in _items(view, event)]
        first, count, room = count, count + len(items), view.room
        return {
            **asdict(store.summary(id)),
            "first": first,
            "items": items,
            "floor": room.actors[room.floor].name,
            "members": [
                {"name": each.name, "is_busy": each.is_busy}
                for each in room.actors.values()
                if not each.is_hidden
            ],
            "running": [f"{each.name}: {title}" for each in view.at_work for title in view.running_of(each)],
            "can_be_stopped": any(each.can_be_stopped for each in room.actors.values()),
        }

    return look


def send(desk: RequestContext, text: str, id: str | None = None, agent: str = COMMANDER) -> Fields:
    (talk := ConversationClient(desk.folders, id, desk.workspace, agent, "chat")).send(text)
    return {"id": talk.conversation}


def stop(desk: RequestContext, id: str) -> Fields:
    return {"said": "Stopped." if ConversationClient(desk.folders, id).stop() else "It was not running."}


def _items(view: EventRenderer, event: Logged) -> Iterator[Fields]:
    actor = view.room.actors[event.actor]
    match event:
        case Told(text, "user"):
            yield {"kind": "user", "text": shorten(text, 10 * MAX_SHOWN)}
        case Replied(text) | Used(text) if (words := actor.spoken(text)).strip():
            yield {"kind": "reply", "by": actor.name, "page": tree_of(words)}
        case Finished(status, text) if status != "done" and not event.goes_on:
            yield {
                "kind": "failure" if text else "remark",
                "text": label_for(event) + text if text else "Stopped.",
            }
    if passing := view.passing_in(event):
        yield {"kind": "passing", "text": passing}
    if remark := view.remark_on(event):
        yield {"kind": "remark", "text": label_for(event) + remark}
    if card := view.card(event):
        call, result = card
        yield {
            "kind": "card",
            "by": actor.name,
            "title": title_of(call),
            "is_error": result.is_error,
            "arguments": shorten(json.dumps(call.arguments, ensure_ascii=False, indent=2), MAX_SHOWN),
            "result": shorten(result.text, MAX_SHOWN),
        }


ROUTES: Routes = {
    "GET /conversations": listing,
    "WATCH /conversations/watch": watch,
    "POST /conversations/send": send,
    "POST /conversations/stop": stop,
}
