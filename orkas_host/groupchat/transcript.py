"""A conversation's messages as the user sees them, in the order of the log."""

from collections.abc import Iterable
from dataclasses import dataclass

from orkas_host.engine import events as e
from orkas_host.groupchat.room import Room


@dataclass
class TranscriptMessage:
    sequence: int
    """The number of its first event."""
    by: str
    to: list[str]
    kind: str
    text: str
    segment: int = 0
    """How many pieces of the same turn came before it."""


def is_hidden(room: Room, event: e.Event) -> bool:
    """Whether it is an anonymous worker's, or to or from one. The room has been given it already."""
    ids = (event.actor, event.by) if isinstance(event, e.Told) else (event.actor,)
    return any(room.actors[id].is_hidden for id in ids if id in room.actors)


def messages_in(events: Iterable[e.Logged], *, with_hidden: bool = False) -> list[TranscriptMessage]:
    """An actor's replies in one turn make one message, until another comes between."""
    room, messages = Room(), list[TranscriptMessage]()
    segments: dict[str, int] = {}
    speaker: str | None = None
    for number, event in enumerate(events):
        room.apply(event)
        actor = room.actors[event.actor]
        if is_hidden(room, event) and not with_hidden:
            continue
        match event:
            case e.Told() if event.by != e.HOST and event.kind != "report":  # That repeats a reply.
                to = [room.actors[id].name for id in (event.actor, *event.also)]
                messages.append(TranscriptMessage(number, event.by, to, event.kind, event.text))
                speaker = None
            case e.Replied(text) | e.Used(text) if words := actor.spoken(text).strip():
                if speaker == actor.id:
                    messages[-1].text += f"\n\n{words}"
                    continue
                to = [e.USER if actor.answers_user else room.lead.name]
                messages.append(
                    TranscriptMessage(number, actor.name, to, "reply", words, segments.get(actor.id, 0))
                )
                speaker, segments[actor.id] = actor.id, messages[-1].segment + 1
            case e.Finished():
                segments.pop(actor.id, None)
                speaker = None if speaker == actor.id else speaker
    return messages
