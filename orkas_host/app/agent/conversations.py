"""Talking to the host's own agent. The service, and a program that embeds the host, start here."""

import os
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anyio.to_thread import run_sync

from orkas_host.app.agent.conversation import Conversation
from orkas_host.app.agent.turns import check_can_start
from orkas_host.app.library import Library
from orkas_host.base.errors import OrkasError
from orkas_host.base.masking import masked
from orkas_host.conversations.store import Store, check_length
from orkas_host.engine.events import Asked, Began, Event, Finished, Opened, Returned, Running, Told
from orkas_host.engine.state import State
from orkas_host.safety.results import cleaned_text
from orkas_host.safety.runs import COMMANDER, Run, any_agent_name
from orkas_skills import reading
from orkas_skills.errors import SkillError

if TYPE_CHECKING:
    from orkas_host.app.host import Host

_SLASH = re.compile(r"/([\w.:-]+)(\s|$)")


@dataclass(frozen=True)
class Order:
    text: str = ""
    """Without any, the last turn goes on, is tried again, or if it is done gives its end again."""
    conversation: str | None = None
    """By default, a new one. One that exists keeps its agent, workspace, attachments and rows."""
    workspace: Path = field(default_factory=Path.cwd)
    agent: str = COMMANDER
    environment: Mapping[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)
    umask: int = 0o022
    attachments: tuple[str, ...] = ()
    form: str = "run"
    rows: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Sent:
    conversation: str
    since: int
    """Where in the log to follow it from."""


class Conversations:
    def __init__(self, host: "Host") -> None:
        self._host = host
        self._store = Store(host.folders)
        self._live: dict[str, Conversation] = {}

    @property
    def working(self) -> list[str]:
        return [id for id, conversation in self._live.items() if conversation.is_working]

    async def ask(self, order: Order) -> tuple[str, Finished]:
        """Send, and wait for the turn's end. Gives the conversation's id too."""
        sent = await self.send(order)
        with self.following(sent.conversation, sent.since) as events:
            while not isinstance(event := await anext(events), Finished):
                pass
            return sent.conversation, event

    async def send(self, order: Order) -> Sent:
        """Once this returns the message is on disk, and each request that was parked can be answered."""
        check_length(order.text)
        if order.conversation is None:
            opened = Opened(any_agent_name(order.agent), str(order.workspace.resolve()))
            run, began, told = await self._prepare(order, State([opened]))
            with self._held(self._store.create(opened)) as conversation:
                conversation.tell(told, run, began)
                return Sent(conversation.id, 1)
        with self._held(self._store.find(order.conversation)) as conversation:
            if conversation.is_done and not (order.text.strip() or order.rows or order.attachments):
                return Sent(conversation.id, conversation.last_end)
            run, began, told = await self._prepare(order, conversation.state)
            sent = Sent(conversation.id, conversation.length)
            parked = {each.id for each in conversation.state.open_calls[:1]} | conversation.state.asked.keys()
            with conversation.following(sent.since) as events:
                if conversation.tell(told, run, began):
                    await _until_taken_up(parked, events)
            return sent

    @contextmanager
    def following(self, id: str, since: int = 0) -> Iterator[AsyncIterator[Event]]:
        with self._held(self._store.find(id)) as conversation, conversation.following(since) as events:
            yield events

    async def stop(self, id: str) -> bool:
        with self._held(self._store.find(id)) as conversation:
            return await conversation.stop()

    @contextmanager
    def _held(self, id: str) -> Iterator[Conversation]:
        if id not in self._live:
            self._live[id] = Conversation(self._host, id, lambda: self._live.pop(id))
        with (conversation := self._live[id]).held():
            yield conversation

    async def _prepare(self, order: Order, state: State) -> tuple[Run, Began, list[Told]]:
        run = Run(state.opened.agent, Path(state.opened.workspace), order.environment, order.umask)
        await check_can_start(self._host, run, _turn_for(order, run, state))
        text = masked(order.text.strip())
        if not (text or state.messages or state.inbox):
            raise OrkasError("no_prompt", "Give a prompt.")
        told = [Told(text), *await run_sync(self._skill_named_in, text, run)] if text else []
        return run, _turn_for(order, run, state), told  # A job may have started a turn meanwhile.

    def _skill_named_in(self, text: str, run: Run) -> list[Told]:
        if not (slash := _SLASH.match(text)):
            return []
        skills = self._host.own_skills_for(run).current()
        if os.path.lexists(f"/{slash[1]}") and all(each.name != slash[1] for each in skills.everything):
            return []  # As in "/tmp is full".
        try:
            key = skills.meant_by(slash[1]).key
        except SkillError:
            users = Library(self._host.folders, run.environment).for_user()
            users.matching(slash[1])  # On a miss, its advice is for the user, and not for a model.
            raise
        skill = (skills := skills.with_invoked({key})).get(slash[1])
        body = reading.overview(skills, skill).render()
        loaded = f"The user has asked for the skill {skill.id}. Follow it.\n{body}"
        return [Told(cleaned_text(loaded), "host", skill=key)]


def _turn_for(order: Order, run: Run, state: State) -> Began:
    """Options last, or what was meant for one provider would go to all with the next message."""
    last = state.last_turn
    rows = last.rows | dict(order.rows)
    attachments = tuple(dict.fromkeys([*last.attachments, *map(os.path.realpath, order.attachments)]))
    if state.turn and (rows, attachments) != (last.rows, last.attachments):
        raise OrkasError(
            "turn_is_open",
            "That conversation is in a turn, whose options cannot change, so nothing was sent. "
            f"Leave them out, or first run: orkas conversation stop {order.conversation}",
        )
    return state.turn or Began(run.id, order.form, rows, attachments)


async def _until_taken_up(calls: set[str], events: AsyncIterator[Event]) -> None:
    while calls and not isinstance(event := await anext(events), Finished):
        if isinstance(event, Asked | Running | Returned):
            calls.discard(event.id)
