"""Track the state of one agent in a room, and the tasks that it is given."""

from dataclasses import dataclass, field

from orkas_host.engine import events as e
from orkas_host.engine.state import State
from orkas_host.groupchat.mentions import strip_handback


@dataclass
class Task:
    message: e.Told
    is_read: bool = False
    replies: list[str] = field(default_factory=list)
    """These came after the task was read. There are several if a message arrived during a reply."""
    report: e.Told | None = None


@dataclass
class ActionRecord:
    call: e.ToolCall
    result: e.Returned | None = None


@dataclass
class Actor:
    joined: e.Joined
    state: State
    """This holds only what the actor sees: the messages to it, and its own replies and calls."""
    is_due: bool = False
    """This is true while the actor has a message to answer."""
    answers_user: bool = False
    """This is true if the user, and not the commander, was the last to address the actor."""
    has_reported: bool = False
    depth: int = 0
    """This counts the commander's turns in a row without the user, when it gave the actor's last task."""
    tasks: list[Task] = field(default_factory=list)
    """The actor has yet to answer these."""
    actions: dict[str, ActionRecord] = field(default_factory=dict)
    """These are the tool calls of the current turn, by id."""
    last_text: str = ""
    session: str = ""
    """This is an external agent's own session, which holds the actor's messages up to its last reply."""
    was_interrupted: bool = False
    """This is true if that session has begun on later messages, and has not replied."""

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
    def owes_report(self) -> bool:
        return any(task.message.kind != "hand off" for task in self.tasks)

    @property
    def is_busy(self) -> bool:
        return bool(self.state.turn or self.is_due)

    @property
    def can_be_stopped(self) -> bool:
        return self.is_busy or bool(self.state.jobs)

    def visible_text(self, reply: str) -> str:
        """Return a reply as the user sees it, without a member's `<handback />`."""
        return strip_handback(reply) if self.id else reply

    def apply(self, event: e.Logged) -> None:
        self.state.apply(event)
        self._track_actions(event)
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
                    text = self.visible_text(event.text)
                    task.replies.append(text if event.ending == "whole" else f"{text} [cut off here]")
            case e.Finished():
                self.is_due &= event.status == "done"

    def _track_actions(self, event: e.Logged) -> None:
        match event:
            case e.Began() | e.Finished():
                self.actions, self.last_text = {}, ""
            case e.Replied():
                self.actions |= {call.id: ActionRecord(call) for call in event.calls}
                self.last_text = event.text or self.last_text
            case e.Used():
                self.actions[event.call.id] = ActionRecord(event.call)
                self.last_text = event.text or self.last_text
            case e.Returned() if event.id in self.actions:
                self.actions[event.id].result = event
