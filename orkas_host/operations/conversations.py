"""A command's side of a conversation. The turns run in the service, and go on if the command ends."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orkas_host.base.folders import Folders
from orkas_host.client.requests import Fields, run_operation
from orkas_host.conversations.log import event_from_fields
from orkas_host.conversations.store import ConversationStore, check_message_length
from orkas_host.engine.events import Event, Logged
from orkas_host.groupchat.room import Room
from orkas_host.safety.permissions.callers import require_user
from orkas_host.safety.permissions.runs import COMMANDER, USER


class _StopFollowingError(Exception):
    pass


@dataclass
class ConversationClient:
    """Only the user may have a client, since it acts with the commander's grants and the user's keys."""

    folders: Folders
    conversation: str | None = None
    workspace: Path = Path(os.sep)
    agent: str = COMMANDER
    form: str = "run"
    rows: Mapping[str, Any] = field(default_factory=dict)
    attachments: Sequence[str] = ()
    on: str = ""
    _has_sent: bool = field(default=False, init=False)
    """After the first message, the conversation keeps the rows and attachments."""

    def __post_init__(self) -> None:
        require_user(self.folders, "use the host's own agent")

    def send(self, text: str, material: str = "") -> int:
        """Send a message, and return the position from which to follow the log."""
        check_message_length(text + material)
        rows, attachments = ({}, ()) if self._has_sent else (self.rows, self.attachments)
        options = {"conversation": self.conversation, "agent": self.agent, "form": self.form, "rows": rows}
        sent = self._request(
            {"send": {"text": text, "material": material, "on": self.on, **options}}, attachments=attachments
        )
        self.conversation, self._has_sent = sent["conversation"], True
        return int(sent["since"])

    def follow(self, since: int, on_event: Callable[[Event], bool | None]) -> None:
        """Pass on each event until `on_event` returns True."""

        def on_fields(fields: Fields) -> None:
            if on_event(event_from_fields(dict(fields))):
                raise _StopFollowingError

        with suppress(_StopFollowingError):
            self._request({"follow": self.conversation, "since": since}, on_fields)

    def read_log(self) -> list[Logged]:
        return [*ConversationStore(self.folders).events(self.conversation)] if self.conversation else []

    def rows_in_force(self) -> dict[str, Any]:
        return Room(self.read_log()).last_turn.rows | dict(self.rows)

    def stop(self) -> bool:
        return bool(self.conversation and self._request({"stop": self.conversation})["stopped"])

    def resume(self) -> None:
        """Resume the turns that were waiting for an approval when the service exited."""
        self._request({"resume": self.conversation})

    def undo(self, *, force: bool = False) -> Fields:
        return self._request({"undo": self.conversation, "force": force})

    def move(self) -> None:
        """Have the conversation go on in `workspace`, to which its own has been renamed."""
        self._request({"move": self.conversation})

    def _request(
        self,
        operation: Fields,
        on_event: Callable[[Fields], None] = lambda _event: None,
        attachments: Sequence[str] = (),
    ) -> Fields:
        return run_operation(
            self.folders,
            USER,
            self.workspace,
            {"conversation": operation},
            on_event,
            attachments,
            self.conversation,
        )


def open_store(folders: Folders) -> ConversationStore:
    """Return the store, to the user alone, since a log holds all that its agent has seen."""
    require_user(folders, "use the conversations")
    return ConversationStore(folders)
