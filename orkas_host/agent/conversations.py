"""Talking to the host's own agent. The service, and a program that embeds the host, start here."""

import os
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from anyio.to_thread import run_sync

from orkas_host.agent.conversation import Conversation
from orkas_host.agent.reflection import Reflector
from orkas_host.agent.services import AgentServices
from orkas_host.agent.undo import UndoResult
from orkas_host.agent.user_messages import check_can_start, message_to, recipients_of, slash_skill_messages
from orkas_host.base.errors import OrkasError
from orkas_host.conversations.store import ConversationStore, check_message_length
from orkas_host.conversations.workspace_moves import inode_of, missing_workspace_error
from orkas_host.engine.events import (
    LEAD,
    Asked,
    Began,
    Event,
    Finished,
    Joined,
    Opened,
    Returned,
    Running,
    Told,
)
from orkas_host.groupchat.members import Members, resolve_agent_name
from orkas_host.groupchat.room import Room
from orkas_host.remote.address import RemoteAddress
from orkas_host.safety.permissions.runs import COMMANDER, Run
from orkas_host.safety.process.inherited_limits import InheritedLimits


@dataclass(frozen=True)
class Order:
    text: str = ""
    """Without a text, the last turn goes on, is tried again, or if it is done gives its end again."""
    conversation: str | None = None
    """A new one is made by default. An existing one keeps its agent, workspace, attachments and rows."""
    workspace: Path = field(default_factory=Path.cwd)
    agent: str = COMMANDER
    environment: Mapping[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)
    umask: int = 0o022
    attachments: tuple[str, ...] = ()
    form: str = "run"
    rows: Mapping[str, Any] = field(default_factory=dict)
    material: str = ""
    """This is appended to the text, but is not the user's own words, so it mentions nobody."""
    inherited: InheritedLimits | None = None
    on: str = ""
    """A new conversation's file tools and shell work at this `ssh://HOST/PATH`."""


@dataclass(frozen=True)
class SendResult:
    conversation: str
    since: int
    """Follow the log from this position."""


class Conversations:
    def __init__(self, services: AgentServices, reflector: Reflector) -> None:
        self._reflector = reflector
        self._services = services
        self._store = ConversationStore(services.folders)
        self._open: dict[str, Conversation] = {}

    @property
    def working(self) -> list[str]:
        return [id for id, conversation in self._open.items() if conversation.is_working]

    def streamed(self, id: str) -> dict[str, str]:
        """Return the unfinished replies. Unlike following, this neither opens a conversation nor holds it."""
        return self._open[id].bus.streamed if id in self._open else {}

    def is_open(self, id: str) -> bool:
        """Like every command, this takes a prefix of an id."""
        return any(each.startswith(id.lower()) for each in self._open)

    async def ask(self, order: Order) -> tuple[str, Finished]:
        """Send, and wait until no actor has a turn left. Return the conversation's id and the last event."""
        sent = await self.send(order)
        with self._held(sent.conversation) as conversation, conversation.bus.subscribe(sent.since) as events:
            while not isinstance(event := await anext(events), Finished) or event.goes_on:
                pass
            return sent.conversation, conversation.room.outcome if event.status == "done" else event

    async def send(self, order: Order) -> SendResult:
        """Once this returns, the message is on disk and each approval request that waits can be answered."""
        check_message_length(order.text + order.material)
        self._reflector.environment = order.environment
        if order.conversation is None:
            if order.on:
                RemoteAddress.parse(order.on)
            workspace = str(order.workspace.resolve())
            opened = Opened(
                resolve_agent_name(self._services.folders, order.agent),
                workspace,
                inode=inode_of(workspace),
                on=order.on,
            )
            messages, run, began = await self._prepare(order, Room([opened]))
            with self._held(self._store.create(opened)) as conversation:
                conversation.send(messages, run, began)
                return SendResult(conversation.id, 1)
        with self._held(self._store.find(order.conversation)) as conversation:
            async with conversation.lock:
                _require_workspace(conversation)
                if conversation.is_done and not (_text_of(order) or order.rows or order.attachments):
                    return SendResult(conversation.id, conversation.bus.last_finished_index)
                prepared = await self._prepare(order, conversation.room)
                sent = SendResult(conversation.id, conversation.bus.length)
                suspended = conversation.suspended_calls
                conversation.send(*prepared)
            await _until_resumed(conversation, suspended, sent.since)
            return sent

    async def resume(self, order: Order) -> None:
        """Resume the turns that were waiting for an approval when their host stopped. Start no other."""
        with self._held(self._store.find(order.conversation or "")) as conversation:
            async with conversation.lock:
                _require_workspace(conversation)
                since, suspended = conversation.bus.length, conversation.suspended_calls
                if suspended:
                    self._reflector.environment = order.environment
                    run = self._run_for(order, conversation.room)
                    conversation.resume(run, _turn_for(order, run, conversation.room))
            await _until_resumed(conversation, suspended, since)

    @contextmanager
    def following(self, id: str, since: int = 0) -> Iterator[AsyncIterator[Event]]:
        with self._held(self._store.find(id)) as conversation, conversation.bus.subscribe(since) as events:
            yield events

    async def stop(self, id: str) -> bool:
        with self._held(self._store.find(id)) as conversation:
            return await conversation.stop()

    async def undo(self, id: str, environment: Mapping[str, str], *, force: bool = False) -> UndoResult:
        """Put the workspace's files back as they were before the last turn that is not undone yet."""
        with self._held(self._store.find(id)) as conversation:
            return await conversation.undo(environment, force=force)

    async def move(self, id: str, workspace: Path) -> None:
        """Have a conversation go on in the new place of its workspace, with that folder's other ones."""
        new = str(workspace.resolve())
        with self._held(self._store.find(id)) as conversation:
            old = conversation.room.workspace
            await conversation.move(new)
        for summary in (await run_sync(self._store.summaries))[0]:
            if summary.workspace == old != new:
                # One that is busy stays, and names the command that moves it when it is resumed.
                with suppress(OrkasError), self._held(summary.id) as other:
                    if other.room.inode == inode_of(new):
                        await other.move(new)
                        os.utime(self._store.log_path(other.id), (summary.changed_at, summary.changed_at))

    @contextmanager
    def _held(self, id: str) -> Iterator[Conversation]:
        if id not in self._open:
            self._open[id] = Conversation(self._services, id, lambda: self._open.pop(id))
        with (conversation := self._open[id]).held():
            yield conversation

    def _run_for(self, order: Order, room: Room) -> Run:
        resolve_agent_name(self._services.folders, agent := room.opened.agent)
        return Run(agent, Path(room.workspace), order.environment, order.umask, inherited=order.inherited)

    async def _prepare(self, order: Order, room: Room) -> tuple[list[Joined | Told], Run, Began]:
        services, run, text = self._services, self._run_for(order, room), _text_of(order)
        recipients, rest = recipients_of(order.text.strip(), room, Members(services.folders))
        skills: list[Told] = []
        for joined in recipients if text else [room.actors[id].joined for id in room.unfinished_ids]:
            await run_sync(check_can_start, services, run, _turn_for(order, run, room), joined)
            skills += await run_sync(slash_skill_messages, rest, services, run, joined)
        if not (text or room.busy or room.ended_turns):
            raise OrkasError("no_prompt", "Give a prompt.")
        joining = [each for each in recipients if each.actor not in room.actors]
        async with services.tools.key_files.for_run(run).masking():
            messages: list[Joined | Told] = [*joining, message_to(recipients, text), *skills]
        began = _turn_for(order, run, room)  # A job may have started a turn meanwhile.
        return messages if text else [], run, began


def _require_workspace(conversation: Conversation) -> None:
    if not os.path.isdir(conversation.room.workspace):
        raise missing_workspace_error(conversation.id, conversation.room.workspace)


def _text_of(order: Order) -> str:
    return f"{order.text.strip()}\n\n{order.material}".strip()


def _turn_for(order: Order, run: Run, room: Room) -> Began:
    """Keep the last turn's options, or the next message would send a provider's history to all."""
    last = room.last_turn
    rows = last.rows | dict(order.rows)
    attachments = tuple(dict.fromkeys([*last.attachments, *map(os.path.realpath, order.attachments)]))
    if room.turn and (rows, attachments) != (last.rows, last.attachments):
        raise OrkasError(
            "turn_is_open",
            "That conversation is in a turn, whose options cannot change, so nothing was sent. "
            f"Leave them out, or first run: orkas conversation stop {order.conversation}",
        )
    return replace(room.turn, actor=LEAD) if room.turn else Began(run.id, order.form, rows, attachments)


async def _until_resumed(conversation: Conversation, calls: set[str], since: int) -> None:
    """Each call gets a result before its turn ends, unless the log fails."""
    with conversation.bus.subscribe(since) as events:
        while calls:
            match await anext(events):
                case Asked(id) | Running(id) | Returned(id):
                    calls.discard(id)
                case Finished(goes_on=False):
                    return
