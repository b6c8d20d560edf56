"""One actor's context, as the log has it. The same events always give the same state, and request."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple, Protocol

from orkas_host.engine import events as e
from orkas_host.engine.model import Input, Message, Request
from orkas_host.engine.tokens import size_of

_CUT = "Your last reply was cut off where it ends."
_HOST_TAG = re.compile(r"<(?=\s{0,9}/\s{0,9}host\b)", re.IGNORECASE)
_ANY_TAG = re.compile(r"<(?=\s{0,9}/?\s{0,9}(host|message)\b)", re.IGNORECASE)


class RepeatCount(NamedTuple):
    calls: int = 0
    replies: int = 0


class State:
    def __init__(self, used_ids: set[str]) -> None:
        """`used_ids` are those of the calls of all actors in the conversation."""
        self.turn: e.Began | None = None
        """The one that has not finished."""
        self.has_yielded = False
        """Whether that turn is to end once its calls have returned."""
        self.briefing = e.Briefed({}, ())
        self.messages: list[Message] = []
        self.inbox: list[str] = []
        self.calls: tuple[e.ToolCall, ...] = ()
        """The last reply's, until their results go to the model."""
        self.used_ids = used_ids
        self.repeats: dict[str, RepeatCount] = {}
        """For each of `calls`, how often in a row that same call has now been made."""
        self.asked: dict[str, str] = {}
        """The waiting requests, by call."""
        self.answers: dict[str, e.Answered] = {}
        self.running: set[str] = set()
        self.baselines: dict[str, e.Touched] = {}
        self.jobs: set[str] = set()
        self.jobs_launched = 0
        self.unprompted_turns = 0
        """That jobs and other agents have started since the user's last message."""
        self.invoked: frozenset[str] = frozenset()
        self._results: dict[str, e.Returned] = {}
        self.reads: dict[str, e.Touched] = {}
        """They become baselines once the model has their results."""
        self._is_answer_due = False
        self._streak: tuple[object, RepeatCount] = (None, RepeatCount())
        self._compacting: e.Compacting | None = None
        self._overheard: list[str] = []
        self.estimated = self._counted = 0

    @property
    def tokens(self) -> int:
        """The provider's count is exact, but some leave out what they have cached or have dropped."""
        return max(self.estimated, self._counted)

    @property
    def open_calls(self) -> list[e.ToolCall]:
        return [call for call in self.calls if call.id not in self._results]

    @property
    def final_reply(self) -> e.Replied | None:
        """The last one, if nothing is left for the model to answer."""
        last = self.messages[-1].body if self.messages else None
        return last if isinstance(last, e.Replied) and not (self._is_answer_due or self.calls) else None

    def request(self) -> Request:
        if not (summing := self._compacting):
            return Request(self.briefing, tuple(self.messages), self.tokens)
        messages = (*self.messages[: summing.count], Message(Input(texts=(from_host(summing.instruction),))))
        return Request(self.briefing, messages, self._size_with(messages), summing.cap)

    def overhear(self, text: str) -> None:
        """It needs no answer. Such texts in a row make one, which can then be shortened as one."""
        self._overheard.append(text)

    def restart_counts(self) -> None:
        """Of repeated calls, and of turns that nobody has asked for."""
        self._streak, self.unprompted_turns = (None, RepeatCount()), 0

    def move(self, old: str, new: str) -> None:
        """The files that the model has read are the same ones in the workspace's new place."""
        self.baselines = {_moved(path, old, new): each for path, each in self.baselines.items()}
        self.reads = {_moved(path, old, new): each for path, each in self.reads.items()}
        self.turn = self.turn and with_moved_attachments(self.turn, old, new)
        self.overhear(from_host(f"The workspace has moved from {old} to {new}."))

    def apply(self, event: e.Logged) -> None:
        match event:
            case e.Began():
                self.turn = event
            case e.Told():
                self._tell(event)
            case e.Briefed():
                self.briefing = event
                self._rebase(self.messages)
            case e.Stepped():
                self._step()
            case e.Replied():
                self._reply(event)
            case e.Compacting() | e.Compacted() | e.Shortened():
                self._make_room(event)
            case e.Finished():
                self.turn, self.has_yielded, self.asked = None, False, {}
            case _:
                self._follow_call(event)

    def _follow_call(self, event: e.Logged) -> None:
        match event:
            case e.Asked():
                self.asked[event.id] = event.request
            case e.Answered():
                self.asked.pop(event.id, None)
                self.answers[event.request] = event
            case e.Running():
                self.asked.pop(event.id, None)
                self.running.add(event.id)
            case e.Returned():
                self.asked.pop(event.id, None)
                self.running.discard(event.id)
                self._results[event.id] = event
            case e.Touched(how="read"):
                self.reads[event.path] = event
            case e.Touched():
                self.reads.pop(event.path, None)
                self.baselines[event.path] = event
            case e.Launched():
                self.jobs.add(event.job)
                self.jobs_launched += 1

    def _tell(self, told: e.Told) -> None:
        self._take_overheard()
        self.inbox.append(_as_read(told))
        self._is_answer_due |= not told.is_aside
        if told.by == e.USER or told.kind in e.TASKS:
            self.restart_counts()
        elif told.job and not (told.is_aside or self.turn):
            self.unprompted_turns += 1
        self.jobs.discard(told.job)
        self.invoked |= {told.skill} - {""}

    def _take_overheard(self) -> None:
        if self._overheard:
            self.inbox.append("\n".join(self._overheard))
            self._overheard = []

    def _step(self) -> None:
        self._take_overheard()
        if self.calls or self.inbox:
            self._add(Input(tuple(self._results[call.id] for call in self.calls), tuple(self.inbox)))
        self.calls, self.inbox, self._results, self.answers, self._compacting = (), [], {}, {}, None
        self.baselines |= self.reads
        self.reads, self._is_answer_due = {}, False

    def _reply(self, reply: e.Replied) -> None:
        self._add(reply)
        if reply.usage.input:
            self._counted = reply.usage.input + reply.usage.output
        self.calls, self.repeats = reply.calls, {}
        for at, call in enumerate(reply.calls):
            same, (last, before) = (call.tool, call.arguments, call.unreadable), self._streak
            streak = (
                RepeatCount(before.calls + 1, before.replies + (at == 0))
                if same == last
                else RepeatCount(1, 1)
            )
            self._streak, self.repeats[call.id] = (same, streak), streak
            self.used_ids.add(call.id)
        if reply.ending != "whole":
            self.inbox.insert(0, from_host(_CUT))
            self._is_answer_due = True

    def _make_room(self, event: e.Compacting | e.Compacted | e.Shortened) -> None:
        if isinstance(event, e.Compacting):
            self._compacting = event
            return
        messages = [*self.messages]
        if isinstance(event, e.Compacted):
            summary = from_host(f"This sums up the conversation before here.\n\n{event.summary}")
            messages[: event.count] = [Message(Input(texts=(summary,)))]
        else:
            messages[event.message] = messages[event.message].with_part(event.part, event.text)
        self._rebase(messages)
        self.baselines, self._compacting = {}, None

    def _add(self, body: Input | e.Replied) -> None:
        self.messages.append(message := Message(body))
        self.estimated += message.tokens
        self._counted += message.tokens

    def _rebase(self, messages: list[Message]) -> None:
        """Each is made anew, which is how an encoder can tell that the history has changed."""
        self.messages = [replace(each, is_rebased=True) for each in messages]
        self.estimated, self._counted = self._size_with(self.messages), 0

    def _size_with(self, messages: Iterable[Message]) -> int:
        return size_of(self.briefing) + sum(message.tokens for message in messages)


class Journal(Protocol):
    @property
    def state(self) -> State: ...

    def add(self, event: e.Event) -> None:
        """As this actor's: store it, apply it to `state`, and show it. `Said` is only shown."""


def with_moved_attachments(began: e.Began, old: str, new: str) -> e.Began:
    return replace(began, attachments=tuple(_moved(path, old, new) for path in began.attachments))


def _moved(path: str, old: str, new: str) -> str:
    return new + path.removeprefix(old) if f"{path}/".startswith(f"{old}/") else path


def from_host(text: str) -> str:
    """A skill's text or a file's name in it cannot close the tag, and go on as the user."""
    return f"<host>\n{_HOST_TAG.sub('&lt;', text)}\n</host>"


def from_other(text: str, **about: str) -> str:
    """One agent's words cannot pass for another's, the host's or the user's."""
    attributes = "".join(f' {name.rstrip("_")}="{value}"' for name, value in about.items())
    return f"<message{attributes}>\n{_ANY_TAG.sub('&lt;', text)}\n</message>"


def _as_read(told: e.Told) -> str:
    if told.by == e.USER:
        return told.text
    return from_host(told.text) if told.by == e.HOST else from_other(told.text, from_=told.by, kind=told.kind)
