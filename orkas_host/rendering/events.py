"""A conversation's events as plain lines."""

import json
import re
from collections.abc import Iterable, Iterator

from orkas_host.base.text import escape_controls, one_line, pluralize, shorten
from orkas_host.engine.events import (
    HOST,
    LEAD,
    TASKS,
    Checkpointed,
    Compacted,
    Event,
    Finished,
    Logged,
    Moved,
    Noted,
    Replied,
    Returned,
    Said,
    Shortened,
    Told,
    ToolCall,
    Undone,
)
from orkas_host.groupchat.actors import Actor
from orkas_host.groupchat.room import Room
from orkas_host.groupchat.transcript import is_hidden

WIDTH = 160
RESULT_LINES = 3

_KEY_ARGS = ("command", "pattern", "path", "skill", "script", "connector", "tool", "query", "source", "name")
"""These arguments make up a call's title."""
_DISPATCHES = {"dispatch_to": ("agent",), "run_worker": ("agent", "worker", "task")}
_KEY_ARGS_BY_TOOL = _DISPATCHES | {"remember": ("kind", "text"), "forget": ("kind", "entry")}


def call_title(call: ToolCall) -> str:
    names = _KEY_ARGS_BY_TOOL.get(call.tool, _KEY_ARGS)
    values = [str(call.arguments[name]) for name in names if name in call.arguments]
    about = " ".join(values) or (json.dumps(call.arguments, ensure_ascii=False) if call.arguments else "")
    about = " ↵ ".join(line.strip() for line in about[: 2 * WIDTH].strip().split("\n"))
    return shorten(one_line(f"{call.tool} {about}".strip()), WIDTH)


def is_shown_as_message(call: ToolCall) -> bool:
    """Return whether the call is shown as a message between agents. One to an anonymous worker is not."""
    to = call.arguments.get("agent") or str(call.arguments.get("worker", "worker#")).partition("worker#")[0]
    is_for_member = call.tool == "run_worker" and bool(to)
    return is_for_member or call.tool in ("dispatch_to", "hand_off_to", "hand_back")


def summarize_result(call: ToolCall, result: Returned) -> list[str]:
    boilerplate = ("", "stdout:", "Exit status 0.")
    lines = [line for line in escape_controls(result.text).splitlines() if line.strip() not in boilerplate]
    if call.tool in ("read_file", "read_knowledge", "read_skill") and not result.is_error:
        return [pluralize(len(result.text), "character")]
    if call.tool == "run_worker" and call.arguments.get("background") and not result.is_error:
        return ["It goes on in the background."]
    if call.tool in _DISPATCHES:  # The user has seen a member's words, and is not to see a worker's.
        return [shorten(line, 2 * WIDTH) for line in lines[:2] if result.is_error]
    if len(lines) > RESULT_LINES + 2:
        head, tail = (1, RESULT_LINES) if result.is_error else (RESULT_LINES, 0)  # A cause comes last.
        lines[head : len(lines) - tail] = [f"... {pluralize(len(lines) - head - tail, 'more line')}"]
    return [shorten(line.expandtabs(4), 2 * WIDTH if result.is_error else WIDTH) for line in lines]


class EventRenderer:
    """This tracks a room through its events, and turns them into text."""

    def __init__(
        self, past: Iterable[Logged] = (), *, is_full: bool = False, with_hidden: bool = False
    ) -> None:
        self.room = Room(past)
        self._is_full = is_full
        self._with_hidden = with_hidden

    def apply(self, event: Event) -> bool:
        """Update the room with an event, and return whether the user should see that event."""
        if not isinstance(event, Said):
            self.room.apply(event)
        return self._with_hidden or not is_hidden(self.room, event)

    @property
    def busy_actors(self) -> list[Actor]:
        return [actor for actor in self.room.busy if self._with_hidden or not actor.is_hidden]

    def is_only_speaker(self, id: str) -> bool:
        """Return whether no other agent is busy, so that this one's reply can be streamed."""
        return all(actor.id == id for actor in self.busy_actors)

    def running_titles(self, actor: Actor) -> list[str]:
        """Return the titles of the calls that the actor has started and not finished."""
        calls = (each.call for id, each in actor.actions.items() if id in actor.state.running)
        return [call_title(call) for call in calls if not is_shown_as_message(call)]

    def call_of(self, actor: str, id: str) -> ToolCall:
        record = self.room.actors[actor].actions.get(id)
        return record.call if record else ToolCall(id, "A call", {})

    def finished_call(self, event: Event) -> tuple[ToolCall, Returned] | None:
        if not isinstance(event, Returned):
            return None
        call = self.call_of(event.actor, event.id)
        return None if is_shown_as_message(call) and not event.is_error else (call, event)

    def notice_for(self, event: Event) -> str | None:
        match event:
            case Noted(text) | Checkpointed(_, text) if text:
                return one_line(text)
            case Undone(text):
                return one_line(text.partition("\n")[0])
            case Moved(workspace):
                return one_line(f"The workspace is now {workspace}.")
            case Told(text, by) if by == HOST:
                return shorten(one_line(text.partition("\n")[0].removesuffix(" Follow it.")), 2 * WIDTH)
            case Told(text, "user"):
                return self._routing_notice(event)
            case Compacted(number):
                return f"A summary has replaced {pluralize(number, 'message')}."
            case Shortened():
                return "A message is too long, so the model gets its start, its end and a file with the rest."
            case Replied(text, ()) if not text.strip():
                return "The model's reply is empty."
            case Finished("failed", text) if event.goes_on:
                return one_line(f"The turn has failed. {text}")
        return None

    def _routing_notice(self, message: Told) -> str | None:
        """Return a notice if the message may have gone to another agent than the user meant."""
        names = [self.room.actors[id].name for id in (message.actor, *message.also)]
        if not (start := re.match(r"@([\w#-]+)\s", message.text)):
            is_expected = message.actor in (LEAD, self.room.floor)
            return None if is_expected else f"That goes to {', '.join(names)}, whom it mentions."
        is_known = start[1].casefold() in map(str.casefold, names)
        return None if is_known else one_line(f"No member is called {start[1]}, so that goes to {names[0]}.")

    def describe_handoff(self, event: Event) -> str | None:
        """Describe the task or the floor that the event passes from one agent to another, if any."""
        if not (isinstance(event, Told) and event.kind in (*TASKS, "hand back")):
            return None
        verb = {"hand off": "gives the floor to", "hand back": "hands back to"}.get(event.kind, "asks")
        text = event.text if self._is_full else shorten(" ".join(event.text.split()), 2 * WIDTH)
        recipient = self.room.actors[event.actor].name
        return _indented(f"{event.by} {verb} {recipient}{f': {text}' if text else ''}")

    def lines(self, event: Event) -> Iterator[str]:
        if handoff := self.describe_handoff(event):
            yield f"-> {handoff}"
        if notice := self.notice_for(event):
            yield f"{event_label(event)}({notice})"
        if finished := self.finished_call(event):
            call, result = finished
            yield f"{actor_label(event.actor)}{'x' if result.is_error else '*'} {call_title(call)}"
            summary = (
                escape_controls(result.text).splitlines() if self._is_full else summarize_result(call, result)
            )
            yield from (f"    {line}" for line in summary)

    def reply_text(self, actor: str, text: str) -> str:
        """Return a reply. A member's is indented, so that no line of it can pass for another agent's."""
        return (
            _indented(actor_label(actor) + self.room.actors[actor].visible_text(text))
            if actor
            else escape_controls(text)
        )


def event_label(event: Event) -> str:
    return "" if isinstance(event, Told) and event.by == "user" else actor_label(event.actor)


def actor_label(actor: str) -> str:
    return f"[{actor}] " if actor else ""


def _indented(text: str) -> str:
    return escape_controls(text).replace("\n", "\n  ")
