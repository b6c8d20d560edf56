"""Talking to the host's own agent. The service, and a program that embeds the host, start here."""

import os
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anyio.to_thread import run_sync

from orkas_host.agent.conversation import Conversation
from orkas_host.agent.undo import UndoResult
from orkas_host.agent.user_messages import check_can_start, message_to, recipients_of, skill_named_in
from orkas_host.base.errors import OrkasError
from orkas_host.conversations.store import ConversationStore, check_length
from orkas_host.conversations.workspace_moves import inode_of, workspace_gone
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
from orkas_host.groupchat.members import Members, known_name
from orkas_host.groupchat.room import Room
from orkas_host.safety.permissions.runs import COMMANDER, Run
from orkas_host.safety.process.inherited_limits import InheritedLimits

if TYPE_CHECKING:
    from orkas_host.app.host import Host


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
    material: str = ""
    """It joins the text, but is not the user's own words, so it mentions nobody."""
    inherited: InheritedLimits | None = None


@dataclass(frozen=True)
class SendResult:
    conversation: str
    since: int
    """Where in the log to follow it from."""


class Conversations:
    def __init__(self, host: "Host") -> None:
        self._host = host
        self._store = ConversationStore(host.folders)
        self._live: dict[str, Conversation] = {}

    @property
    def working(self) -> list[str]:
        return [id for id, conversation in self._live.items() if conversation.is_working]

    def is_open(self, id: str) -> bool:
        """Like every command, it takes the start of an id."""
        return any(each.startswith(id.lower()) for each in self._live)

    async def ask(self, order: Order) -> tuple[str, Finished]:
        """Send, and wait until no actor has a turn left. Gives the conversation's id too."""
        sent = await self.send(order)
        with self._held(sent.conversation) as conversation, conversation.following(sent.since) as events:
            while not isinstance(event := await anext(events), Finished) or event.goes_on:
                pass
            return sent.conversation, conversation.room.outcome if event.status == "done" else event

    async def send(self, order: Order) -> SendResult:
        """Once this returns the message is on disk, and each request that was parked can be answered."""
        check_length(order.text + order.material)
        self._host.reflector.environment = order.environment
        if order.conversation is None:
            workspace = str(order.workspace.resolve())
            opened = Opened(known_name(self._host.folders, order.agent), workspace, inode=inode_of(workspace))
            messages, run, began = await self._prepare(order, Room([opened]))
            with self._held(self._store.create(opened)) as conversation:
                conversation.tell(messages, run, began)
                return SendResult(conversation.id, 1)
        with self._held(self._store.find(order.conversation)) as conversation:
            async with conversation.steering:
                if not os.path.isdir(conversation.room.workspace):
                    raise workspace_gone(conversation.id, conversation.room.workspace)
                if conversation.is_done and not (_text_of(order) or order.rows or order.attachments):
                    return SendResult(conversation.id, conversation.bus.last_end)
                prepared = await self._prepare(order, conversation.room)
                sent, parked = SendResult(conversation.id, conversation.bus.length), conversation.parked_calls
                conversation.tell(*prepared)
            if parked:
                with conversation.following(sent.since) as events:
                    await _until_taken_up(parked, events)
            return sent

    @contextmanager
    def following(self, id: str, since: int = 0) -> Iterator[AsyncIterator[Event]]:
        with self._held(self._store.find(id)) as conversation, conversation.following(since) as events:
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
                        os.utime(self._store.log_of(other.id), (summary.changed_at, summary.changed_at))

    @contextmanager
    def _held(self, id: str) -> Iterator[Conversation]:
        if id not in self._live:
            self._live[id] = Conversation(self._host, id, lambda: self._live.pop(id))
        with (conversation := self._live[id]).held():
            yield conversation

    async def _prepare(self, order: Order, room: Room) -> tuple[list[Joined | Told], Run, Began]:
        host, run = (
            self._host,
            Run(
                room.opened.agent,
                Path(room.workspace),
                order.environment,
                order.umask,
                inherited=order.inherited,
            ),
        )
        known_name(host.folders, run.agent)
        recipients, rest = recipients_of(order.text.strip(), room, Members(host.folders))
        skills: list[Told] = []
        for joined in recipients if _text_of(order) else [room.actors[id].joined for id in room.cut_short]:
            await run_sync(check_can_start, host, run, _turn_for(order, run, room), joined)
            skills += await run_sync(skill_named_in, rest, host, run, joined)
        if not (_text_of(order) or room.busy or room.endings):
            raise OrkasError("no_prompt", "Give a prompt.")
        joining = [each for each in recipients if each.actor not in room.actors]
        async with host.key_files.of(run).masking():
            messages: list[Joined | Told] = [*joining, message_to(recipients, _text_of(order)), *skills]
        messages *= bool(_text_of(order))
        return messages, run, _turn_for(order, run, room)  # A job may have started a turn meanwhile.


def _text_of(order: Order) -> str:
    return f"{order.text.strip()}\n\n{order.material}".strip()


def _turn_for(order: Order, run: Run, room: Room) -> Began:
    """Options last, or what was meant for one provider would go to all with the next message."""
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


async def _until_taken_up(calls: set[str], events: AsyncIterator[Event]) -> None:
    """Each call gets a result before its turn ends, unless the log fails."""
    while calls:
        match await anext(events):
            case Asked(id) | Running(id) | Returned(id):
                calls.discard(id)
            case Finished(goes_on=False):
                return
