"""One agent in a room, and the tasks that it is given."""

from dataclasses import dataclass, field

from orkas_host.engine import events as e
from orkas_host.engine.state import State
from orkas_host.groupchat.mentions import without_marker

_CUT = " [cut off here]"


@dataclass
class Task:
    order: e.Told
    is_read: bool = False
    replies: list[str] = field(default_factory=list)
    """Since it was read. There are several if a message has come in during what would have been the last."""
    report: e.Told | None = None


@dataclass
class ActionRecord:
    call: e.ToolCall
    result: e.Returned | None = None


@dataclass
class Actor:
    joined: e.Joined
    state: State
    """Its slice: the messages to it, and its own replies and calls."""
    is_due: bool = False
    """Whether it has a message to answer."""
    answers_user: bool = False
    """Whether the user, and not the commander, was the last to turn to it."""
    has_reported: bool = False
    depth: int = 0
    """How many of the commander's turns in a row were not the user's, when it gave its last task."""
    tasks: list[Task] = field(default_factory=list)
    """Those that it has yet to answer."""
    deeds: dict[str, ActionRecord] = field(default_factory=dict)
    """Of this turn."""
    last_words: str = ""
    session: str = ""
    """An external agent's own, which holds its slice up to its last reply."""
    was_interrupted: bool = False
    """Whether that session has begun on what came after."""

    @property
    def id(self) -> str:
        return self.joined.actor

    @property
    def name(self) -> str:
        return self.id or self.joined.agent

    @property
    def is_hidden(self) -> bool:
        return self.joined.role == "anonymous"

    @property
    def can_hold_floor(self) -> bool:
        return bool(self.id) and self.joined.role == "member"

    @property
    def owes_a_report(self) -> bool:
        return any(task.order.kind != "hand off" for task in self.tasks)

    @property
    def is_busy(self) -> bool:
        return bool(self.state.turn or self.is_due)

    @property
    def can_be_stopped(self) -> bool:
        return self.is_busy or bool(self.state.jobs)

    def spoken(self, reply: str) -> str:
        """As the user is shown it."""
        return without_marker(reply) if self.id else reply

    def apply(self, event: e.Logged) -> None:
        self.state.apply(event)
        self._follow_deeds(event)
        match event:
            case e.Told():
                self.is_due |= not event.is_aside
            case e.Stepped():
                self.is_due = self.has_reported = False
                for task in self.tasks:
                    task.is_read = True
            case e.Briefed():
                self.session = ""
            case e.Started():
                self.session, self.was_interrupted = event.session, True
            case e.Replied():
                self.was_interrupted = False
                for task in (each for each in self.tasks if each.is_read and not event.calls):
                    task.replies.append(self.spoken(event.text) + _CUT * (event.ending != "whole"))
            case e.Finished():
                self.is_due &= event.status == "done"

    def _follow_deeds(self, event: e.Logged) -> None:
        match event:
            case e.Began() | e.Finished():
                self.deeds, self.last_words = {}, ""
            case e.Replied():
                self.deeds |= {call.id: ActionRecord(call) for call in event.calls}
                self.last_words = event.text or self.last_words
            case e.Used():
                self.deeds[event.call.id] = ActionRecord(event.call)
                self.last_words = event.text or self.last_words
            case e.Returned() if event.id in self.deeds:
                self.deeds[event.id].result = event
