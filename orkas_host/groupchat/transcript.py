"""List a conversation's messages as the user sees them, in the order of the log."""

from collections.abc import Iterable
from dataclasses import dataclass

from orkas_host.engine import events as e
from orkas_host.groupchat.room import Room


@dataclass
class TranscriptMessage:
    sequence: int
    """This is the index of the message's first event."""
    by: str
    to: list[str]
    kind: str
    text: str
    segment: int = 0
    """This counts the messages of the same turn that came before."""


def is_hidden(room: Room, event: e.Event) -> bool:
    """Return whether an event concerns an anonymous worker. The room must have applied it already."""
    ids = (event.actor, event.by) if isinstance(event, e.Told) else (event.actor,)
    return any(room.actors[id].is_hidden for id in ids if id in room.actors)


def build_transcript(events: Iterable[e.Logged], *, with_hidden: bool = False) -> list[TranscriptMessage]:
    """Return the messages. An actor's replies in one turn make one message, until another comes between."""
    room, messages = Room(), list[TranscriptMessage]()
    segments: dict[str, int] = {}
    speaker: str | None = None
    for number, event in enumerate(events):
        room.apply(event)
        actor = room.actors[event.actor]
        if is_hidden(room, event) and not with_hidden:
            continue
        match event:
            case e.Told() if event.by != e.HOST and event.kind != "report":  # A report repeats a reply.
                to = [room.actors[id].name for id in (event.actor, *event.also)]
                messages.append(TranscriptMessage(number, event.by, to, event.kind, event.text))
                speaker = None
            case e.Replied(text) | e.Used(text) if words := actor.visible_text(text).strip():
                if speaker == actor.id:
                    messages[-1].text += f"\n\n{words}"
                    continue
                to = [e.USER if actor.answers_user else room.lead.name]
                segment = segments.get(actor.id, 0)
                messages.append(TranscriptMessage(number, actor.name, to, "reply", words, segment))
                speaker, segments[actor.id] = actor.id, segment + 1
            case e.Finished():
                segments.pop(actor.id, None)
                speaker = None if speaker == actor.id else speaker
    return messages
