"""Rebuilds one actor's context from the log. The same events always give the same state and request."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple, Protocol

from orkas_host.engine import events as e
from orkas_host.engine.event_sizes import estimate_tokens
from orkas_host.engine.model import Input, Message, Request

_CUT_OFF = "Your last reply was cut off where it ends."
_HOST_TAG = re.compile(r"<(?=\s{0,9}/\s{0,9}host\b)", re.IGNORECASE)
_ANY_TAG = re.compile(r"<(?=\s{0,9}/?\s{0,9}(host|message)\b)", re.IGNORECASE)


class RepeatCount(NamedTuple):
    calls: int = 0
    replies: int = 0


class State:
    def __init__(self, used_ids: set[str]) -> None:
        """`used_ids` are those of the calls of all actors in the conversation."""
        self.turn: e.Began | None = None
        """This is the turn that has not finished, if there is one."""
        self.has_yielded = False
        """If this is true, the turn ends once its calls have returned."""
        self.briefing = e.Briefed({}, ())
        self.messages: list[Message] = []
        self.inbox: list[str] = []
        self.calls: tuple[e.ToolCall, ...] = ()
        """These are the last reply's calls, until their results go to the model."""
        self.used_ids = used_ids
        self.repeats: dict[str, RepeatCount] = {}
        """This counts, for each of `calls`, how often in a row that same call has been made."""
        self.asked: dict[str, str] = {}
        """This maps a call's id to its waiting approval request."""
        self.answers: dict[str, e.Answered] = {}
        self.running: set[str] = set()
        self.baselines: dict[str, e.Touched] = {}
        self.jobs: set[str] = set()
        self.jobs_launched = 0
        self.unprompted_turns = 0
        """This counts the turns that jobs and other agents have started since the user's last message."""
        self.invoked_skills: frozenset[str] = frozenset()
        self._results: dict[str, e.Returned] = {}
        self.reads: dict[str, e.Touched] = {}
        """These reads become baselines once the model has their results."""
        self._is_answer_due = False
        self._streak: tuple[object, RepeatCount] = (None, RepeatCount())
        self._compacting: e.Compacting | None = None
        self._asides: list[str] = []
        self.estimated_tokens = self._provider_count = 0

    @property
    def tokens(self) -> int:
        """Return our estimate if that is larger, since a provider's count may omit cached or dropped text."""
        return max(self.estimated_tokens, self._provider_count)

    @property
    def open_calls(self) -> list[e.ToolCall]:
        return [call for call in self.calls if call.id not in self._results]

    @property
    def final_reply(self) -> e.Replied | None:
        """Return the last reply, if nothing is left for the model to answer."""
        last = self.messages[-1].body if self.messages else None
        return last if isinstance(last, e.Replied) and not (self._is_answer_due or self.calls) else None

    def request(self) -> Request:
        if not (compacting := self._compacting):
            return Request(self.briefing, tuple(self.messages), self.tokens)
        instruction = Message(Input(texts=(wrap_host_text(compacting.instruction),)))
        messages = (*self.messages[: compacting.count], instruction)
        return Request(self.briefing, messages, self._size_with(messages), compacting.cap)

    def add_aside(self, text: str) -> None:
        """Add input that needs no answer. Such texts in a row are joined, so they can be shortened as one."""
        self._asides.append(text)

    def reset_counts(self) -> None:
        """Reset the counts of repeated calls, and of turns that nobody has asked for."""
        self._streak, self.unprompted_turns = (None, RepeatCount()), 0

    def move(self, old: str, new: str) -> None:
        """Follow the workspace to its new place, where the files that the model has read are the same."""
        self.baselines = {_moved(path, old, new): each for path, each in self.baselines.items()}
        self.reads = {_moved(path, old, new): each for path, each in self.reads.items()}
        self.turn = self.turn and with_moved_attachments(self.turn, old, new)
        self.add_aside(wrap_host_text(f"The workspace has moved from {old} to {new}."))

    def apply(self, event: e.Logged) -> None:
        match event:
            case e.Began():
                self.turn = event
            case e.Told():
                self._receive(event)
            case e.Briefed():
                self.briefing = event
                self._rebase(self.messages)
            case e.Stepped():
                self._step()
            case e.Replied():
                self._add_reply(event)
            case e.Compacting() | e.Compacted() | e.Shortened():
                self._compact(event)
            case e.Finished():
                self.turn, self.has_yielded, self.asked = None, False, {}
            case _:
                self._apply_call_event(event)

    def _apply_call_event(self, event: e.Logged) -> None:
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

    def _receive(self, told: e.Told) -> None:
        self._flush_asides()
        self.inbox.append(_text_for_model(told))
        self._is_answer_due |= not told.is_aside
        if told.by == e.USER or told.kind in e.TASKS:
            self.reset_counts()
        elif told.job and not (told.is_aside or self.turn):
            self.unprompted_turns += 1
        self.jobs.discard(told.job)
        if told.skill:
            self.invoked_skills |= {told.skill}

    def _flush_asides(self) -> None:
        if self._asides:
            self.inbox.append("\n".join(self._asides))
            self._asides = []

    def _step(self) -> None:
        self._flush_asides()
        if self.calls or self.inbox:
            self._add(Input(tuple(self._results[call.id] for call in self.calls), tuple(self.inbox)))
        self.calls, self.inbox, self._results, self.answers, self._compacting = (), [], {}, {}, None
        self.baselines |= self.reads
        self.reads, self._is_answer_due = {}, False

    def _add_reply(self, reply: e.Replied) -> None:
        self._add(reply)
        if reply.usage.input:
            self._provider_count = reply.usage.input + reply.usage.output
        self.calls, self.repeats = reply.calls, {}
        for index, call in enumerate(reply.calls):
            key, (last_key, before) = (call.tool, call.arguments, call.unreadable), self._streak
            count = RepeatCount(1, 1)
            if key == last_key:
                count = RepeatCount(before.calls + 1, before.replies + (index == 0))
            self._streak, self.repeats[call.id] = (key, count), count
            self.used_ids.add(call.id)
        if reply.ending != "whole":
            self.inbox.insert(0, wrap_host_text(_CUT_OFF))
            self._is_answer_due = True

    def _compact(self, event: e.Compacting | e.Compacted | e.Shortened) -> None:
        if isinstance(event, e.Compacting):
            self._compacting = event
            return
        messages = [*self.messages]
        if isinstance(event, e.Compacted):
            summary = wrap_host_text(f"This sums up the conversation before here.\n\n{event.summary}")
            messages[: event.count] = [Message(Input(texts=(summary,)))]
        else:
            messages[event.message] = messages[event.message].with_part(event.part, event.text)
        self._rebase(messages)
        self.baselines, self._compacting = {}, None

    def _add(self, body: Input | e.Replied) -> None:
        self.messages.append(message := Message(body))
        self.estimated_tokens += message.tokens
        self._provider_count += message.tokens

    def _rebase(self, messages: list[Message]) -> None:
        """Replace the history with new message objects, by which an encoder can tell that it has changed."""
        self.messages = [replace(each, is_rebased=True) for each in messages]
        self.estimated_tokens, self._provider_count = self._size_with(self.messages), 0

    def _size_with(self, messages: Iterable[Message]) -> int:
        return estimate_tokens(self.briefing) + sum(message.tokens for message in messages)


class Journal(Protocol):
    @property
    def state(self) -> State: ...

    def add(self, event: e.Event) -> None:
        """Store the event as this actor's, apply it to `state`, and show it. `Said` is only shown."""


def with_moved_attachments(began: e.Began, old: str, new: str) -> e.Began:
    return replace(began, attachments=tuple(_moved(path, old, new) for path in began.attachments))


def _moved(path: str, old: str, new: str) -> str:
    return new + path.removeprefix(old) if f"{path}/".startswith(f"{old}/") else path


def wrap_host_text(text: str) -> str:
    """Wrap text as the host's. A skill's text in it cannot close the tag and go on as the user."""
    return f"<host>\n{_HOST_TAG.sub('&lt;', text)}\n</host>"


def wrap_agent_text(text: str, **fields: str) -> str:
    """Wrap an agent's words so that they cannot pass for another's, the host's or the user's."""
    attributes = "".join(f' {name.rstrip("_")}="{value}"' for name, value in fields.items())
    return f"<message{attributes}>\n{_ANY_TAG.sub('&lt;', text)}\n</message>"


def _text_for_model(told: e.Told) -> str:
    if told.by == e.USER:
        return told.text
    if told.by == e.HOST:
        return wrap_host_text(told.text)
    return wrap_agent_text(told.text, from_=told.by, kind=told.kind)
