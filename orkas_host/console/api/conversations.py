"""Conversations, read from their logs as those grow."""

import json
from collections.abc import Iterator
from dataclasses import asdict

from orkas_host.base.text import shorten
from orkas_host.client import requests
from orkas_host.console.markdown import markdown_tree
from orkas_host.console.routing import Fields, Poll, RequestContext, Routes
from orkas_host.conversations.log import LogReader
from orkas_host.engine.events import Finished, Logged, Replied, Told, Used
from orkas_host.groupchat.actors import Actor
from orkas_host.groupchat.members import Members
from orkas_host.operations.conversations import ConversationClient, open_store
from orkas_host.rendering.events import EventRenderer, call_title, event_label
from orkas_host.safety.permissions.runs import COMMANDER

MAX_SHOWN = 20_000


def listing(context: RequestContext) -> Fields:
    found, problems = open_store(context.folders).summaries()
    agents = [COMMANDER, *(member.name for member in Members(context.folders).all())]
    fields: dict[str, object] = {"conversations": [*map(asdict, found)], "problems": problems}
    return fields | {"agents": agents, "workspace": context.workspace}


def watch(context: RequestContext, id: str) -> Poll:
    """Each poll returns the new items, and in `first` the index of the first of them."""
    store, renderer, count = open_store(context.folders), EventRenderer(is_full=True), 0
    reader = LogReader(store.log_path(id := store.find(id)))

    def poll() -> Fields:
        nonlocal count
        streamed = requests.streamed_replies(context.folders, id) if renderer.busy_actors else {}
        items: list[Fields] = []
        for event in reader.read():
            if isinstance(event, Replied | Used | Finished):  # It has been completed meanwhile.
                streamed.pop(event.actor, None)
            items += _items(renderer, event) if renderer.apply(event) else ()
        first, count, room = count, count + len(items), renderer.room
        members, busy = (actor for actor in room.actors.values() if not actor.is_hidden), renderer.busy_actors
        is_open = (summary := store.summary(id)).status != "interrupted"
        return {
            **asdict(summary),
            "first": first,
            "items": items,
            "streamed": [_reply(each, streamed[each.id]) for each in busy if streamed.get(each.id)],
            "floor": room.actors[room.floor].name,
            "members": [{"name": actor.name, "is_busy": is_open and actor.is_busy} for actor in members],
            "running": [f"{each.name}: {title}" for each in busy for title in renderer.running_titles(each)],
            "can_be_stopped": any(actor.can_be_stopped for actor in room.actors.values()),
        }

    return poll


def send(context: RequestContext, text: str, id: str | None = None, agent: str = COMMANDER) -> Fields:
    (client := ConversationClient(context.folders, id, context.workspace, agent, "chat")).send(text)
    return {"id": client.conversation}


def stop(context: RequestContext, id: str) -> Fields:
    return {"said": "Stopped." if ConversationClient(context.folders, id).stop() else "It was not running."}


def _reply(actor: Actor, text: str) -> Fields:
    return {"kind": "reply", "by": actor.name, "page": markdown_tree(actor.visible_text(text))}


def _items(renderer: EventRenderer, event: Logged) -> Iterator[Fields]:
    actor = renderer.room.actors[event.actor]
    match event:
        case Told(text, "user"):
            yield {"kind": "user", "text": shorten(text, 10 * MAX_SHOWN)}
        case Replied(text) | Used(text) if actor.visible_text(text).strip():
            yield _reply(actor, text)
        case Finished(status, text) if status != "done" and not event.goes_on:
            shown = event_label(event) + text if text else "Stopped."
            yield {"kind": "failure" if text else "remark", "text": shown}
    if handoff := renderer.describe_handoff(event):
        yield {"kind": "passing", "text": handoff}
    if notice := renderer.notice_for(event):
        yield {"kind": "remark", "text": event_label(event) + notice}
    if finished_call := renderer.finished_call(event):
        call, result = finished_call
        yield {
            "kind": "card",
            "by": actor.name,
            "title": call_title(call),
            "fault": "denied" if result.is_refused else "failed" if result.is_error else None,
            "arguments": shorten(json.dumps(call.arguments, ensure_ascii=False, indent=2), MAX_SHOWN),
            "result": shorten(result.text, MAX_SHOWN),
        }


ROUTES: Routes = {
    "GET /conversations": listing,
    "WATCH /conversations/watch": watch,
    "POST /conversations/send": send,
    "POST /conversations/stop": stop,
}
