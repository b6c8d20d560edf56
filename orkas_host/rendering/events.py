"""A conversation's events as plain lines."""

import json
import re
from collections.abc import Iterable, Iterator

from orkas_host.base.text import count, inert, one_line, shorten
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

_TELLING = ("command", "pattern", "path", "skill", "script", "connector", "tool", "query", "source", "name")
_DISPATCHES = {"dispatch_to": ("agent",), "run_worker": ("agent", "worker", "task")}
_TELLING_OF = _DISPATCHES | {"remember": ("kind", "text"), "forget": ("kind", "entry")}


def title_of(call: ToolCall) -> str:
    telling = [
        str(call.arguments[name]) for name in _TELLING_OF.get(call.tool, _TELLING) if name in call.arguments
    ]
    about = " ".join(telling) or (json.dumps(call.arguments, ensure_ascii=False) if call.arguments else "")
    about = " ↵ ".join(line.strip() for line in about[: 2 * WIDTH].strip().split("\n"))
    return shorten(one_line(f"{call.tool} {about}".strip()), WIDTH)


def is_shown_as_message(call: ToolCall) -> bool:
    """All that passes between agents, but for what goes to an anonymous worker."""
    to = call.arguments.get("agent") or str(call.arguments.get("worker", "worker#")).partition("worker#")[0]
    return call.tool in ("dispatch_to", "hand_off_to", "hand_back") or (
        call.tool == "run_worker" and bool(to)
    )


def gist_of(call: ToolCall, result: Returned) -> list[str]:
    lines = [
        line
        for line in inert(result.text).splitlines()
        if line.strip() not in ("", "stdout:", "Exit status 0.")
    ]
    if call.tool in ("read_file", "read_knowledge", "read_skill") and not result.is_error:
        return [count(len(result.text), "character")]
    if call.tool == "run_worker" and call.arguments.get("background") and not result.is_error:
        return ["It goes on in the background."]
    if call.tool in _DISPATCHES:  # The user has seen a member's words, and is not to see a worker's.
        return [shorten(line, 2 * WIDTH) for line in lines[:2] if result.is_error]
    if len(lines) > RESULT_LINES + 2:
        head, tail = (
            (1, RESULT_LINES) if result.is_error else (RESULT_LINES, 0)
        )  # A failure's cause comes last.
        lines[head : len(lines) - tail] = [f"... {count(len(lines) - head - tail, 'more line')}"]
    return [shorten(line.expandtabs(4), 2 * WIDTH if result.is_error else WIDTH) for line in lines]


class EventRenderer:
    """Follows a room's events, and words them."""

    def __init__(
        self, past: Iterable[Logged] = (), *, is_full: bool = False, with_hidden: bool = False
    ) -> None:
        self.room = Room(past)
        self._is_full = is_full
        self._with_hidden = with_hidden

    def follow(self, event: Event) -> bool:
        """True if it is for the user's eyes."""
        if not isinstance(event, Said):
            self.room.apply(event)
        return self._with_hidden or not is_hidden(self.room, event)

    @property
    def at_work(self) -> list[Actor]:
        return [actor for actor in self.room.busy if self._with_hidden or not actor.is_hidden]

    def has_the_stage(self, id: str) -> bool:
        """Whether its words can be shown as they come, with nobody's in between."""
        return all(actor.id == id for actor in self.at_work)

    def running_of(self, actor: Actor) -> list[str]:
        """The titles of its calls that have started and not ended."""
        calls = (each.call for id, each in actor.deeds.items() if id in actor.state.running)
        return [title_of(call) for call in calls if not is_shown_as_message(call)]

    def call_of(self, actor: str, id: str) -> ToolCall:
        deed = self.room.actors[actor].deeds.get(id)
        return deed.call if deed else ToolCall(id, "A call", {})

    def card(self, event: Event) -> tuple[ToolCall, Returned] | None:
        if not isinstance(event, Returned):
            return None
        call = self.call_of(event.actor, event.id)
        return None if is_shown_as_message(call) and not event.is_error else (call, event)

    def remark_on(self, event: Event) -> str | None:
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
                return self._on_routing(event)
            case Compacted(number):
                return f"A summary has replaced {count(number, 'message')}."
            case Shortened():
                return "A message is too long, so the model gets its start, its end and a file with the rest."
            case Replied(text, ()) if not text.strip():
                return "The model's reply is empty."
            case Finished("failed", text) if event.goes_on:
                return one_line(f"The turn has failed. {text}")
        return None

    def _on_routing(self, told: Told) -> str | None:
        """Where it may not have gone as the user has meant."""
        names = [self.room.actors[id].name for id in (told.actor, *told.also)]
        if not (start := re.match(r"@([\w#-]+)\s", told.text)):
            return (
                f"That goes to {', '.join(names)}, whom it mentions."
                if told.actor not in (LEAD, self.room.floor)
                else None
            )
        is_known = start[1].casefold() in map(str.casefold, names)
        return None if is_known else one_line(f"No member is called {start[1]}, so that goes to {names[0]}.")

    def passing_in(self, event: Event) -> str | None:
        """A task, or the floor, on its way from one agent to another."""
        if not (isinstance(event, Told) and event.kind in (*TASKS, "hand back")):
            return None
        verb = {"hand off": "gives the floor to", "hand back": "hands back to"}.get(event.kind, "asks")
        text = event.text if self._is_full else shorten(" ".join(event.text.split()), 2 * WIDTH)
        return _indented(
            f"{event.by} {verb} {self.room.actors[event.actor].name}{f': {text}' if text else ''}"
        )

    def lines(self, event: Event) -> Iterator[str]:
        if passing := self.passing_in(event):
            yield f"-> {passing}"
        if remark := self.remark_on(event):
            yield f"{label_for(event)}({remark})"
        if card := self.card(event):
            yield f"{label_of(event.actor)}{'x' if card[1].is_error else '*'} {title_of(card[0])}"
            gist = inert(card[1].text).splitlines() if self._is_full else gist_of(*card)
            yield from (f"    {line}" for line in gist)

    def words(self, actor: str, text: str) -> str:
        """A member's are set off, so that none of its lines can pass for another's."""
        return _indented(label_of(actor) + self.room.actors[actor].spoken(text)) if actor else inert(text)


def label_for(event: Event) -> str:
    return "" if isinstance(event, Told) and event.by == "user" else label_of(event.actor)


def label_of(actor: str) -> str:
    return f"[{actor}] " if actor else ""


def _indented(text: str) -> str:
    return inert(text).replace("\n", "\n  ")
