"""Find, create, fork and remove conversations."""

import mmap
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from pathlib import Path
from typing import TypeVar

from orkas_host.base.atomic import delete_tree, fsync_folder, staging_folder
from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.base.locks import is_locked
from orkas_host.base.names import actor_folder_name
from orkas_host.base.text import pluralize, shorten
from orkas_host.conversations.log import LogWriter, encode_event, parse_line, read_log
from orkas_host.engine import events as e
from orkas_host.safety.permissions.approvals import Approvals

MAX_TITLE = 200
MAX_MESSAGE = 4_000_000  # This counts characters.

_LOG = "events.jsonl"

E = TypeVar("E", bound=e.Moved | e.Finished)


@dataclass(frozen=True)
class ConversationSummary:
    id: str
    agent: str
    workspace: str
    title: str
    status: str
    """This is how the last turn has ended, or else `running`, `waiting` or `interrupted`."""
    changed_at: float
    on: str

    @property
    def place(self) -> str:
        return self.on or self.workspace


class ConversationStore:
    def __init__(self, folders: Folders) -> None:
        self._folders = folders

    def log_path(self, id: str) -> Path:
        return self._folders.conversations / id / _LOG

    def outputs_folder(self, id: str, actor: str = e.LEAD) -> Path:
        """Return the folder for an actor's outputs. The lead's folder contains those of the others."""
        return self._folders.conversations / id / "outputs" / f"@{actor_folder_name(actor)}".rstrip("@")

    def ids(self) -> list[str]:
        """Return all ids, the most recently changed first."""
        logs = self._folders.conversations.glob(f"*/{_LOG}")
        return [log.parent.name for log in sorted(logs, key=os.path.getmtime, reverse=True)]

    def active_ids(self) -> list[str]:
        """Return the ids of the conversations that a host has open, or that wait for an approval."""
        waiting = self._waiting()
        return [id for id in self.ids() if id in waiting or is_locked(self.log_path(id))]

    def find(self, prefix: str) -> str:
        """Return the one id that starts with `prefix`."""
        is_plain = prefix.isascii() and prefix.isalnum() and len(prefix) < 100
        found = [*self._folders.conversations.glob(f"{prefix.lower()}*/{_LOG}")] if is_plain else []
        if len(found) != 1:
            problem = "Several conversations start with" if found else "There is no conversation"
            raise OrkasError("unknown_conversation", f"{problem} {prefix!r}. See `orkas conversation list`.")
        return found[0].parent.name

    def events(self, id: str) -> Iterator[e.Logged]:
        events = read_log(self.log_path(id))
        if not isinstance(first := next(events, None), e.Opened):
            raise OrkasError("damaged_state", f"{self.log_path(id)} is damaged: its first line is missing.")
        yield first
        yield from events

    def summaries(self) -> tuple[list[ConversationSummary], list[str]]:
        """Return the summaries, and an error message for each conversation that cannot be read."""
        found, problems, waiting = [], [], self._waiting()
        for id in self.ids():
            try:
                found.append(self._summary(id, waiting))
            except (OrkasError, OSError) as error:
                problems.append(describe_error(error))
        return found, problems

    def summary(self, id: str) -> ConversationSummary:
        return self._summary(id, self._waiting())

    def create(self, opened: e.Opened, lines: Iterable[bytes] = ()) -> str:
        id = os.urandom(4).hex()
        with staging_folder(self._folders) as staging:
            with open(os.open(staging / _LOG, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as log:
                log.writelines([encode_event(opened), *lines])
                log.flush()
                os.fsync(log.fileno())
            staging.rename(ensure_private_folder(self._folders.conversations) / id)
        fsync_folder(self._folders.conversations)
        return id

    def fork(self, id: str, turns: int | None) -> str:
        """Copy a conversation's finished turns, or the first `turns` of them. Return the copy's id."""
        opened, *events = self.events(id)
        assert isinstance(opened, e.Opened)
        turn_ends = (isinstance(event, e.Finished) and not event.goes_on for event in events)
        ends = [0, *(number for number, is_end in enumerate(turn_ends, 1) if is_end)]
        if turns is not None and turns >= len(ends):
            finished = pluralize(len(ends) - 1, "turn")
            raise OrkasError("no_such_turn", f"The conversation {id} has finished only {finished}.")
        end = ends[-1 if turns is None else turns]
        kept = [*events[:end], *takewhile(lambda each: isinstance(each, e.Moved | e.Undone), events[end:])]
        added: list[e.Logged] = [each for each in events[len(kept) :] if isinstance(each, e.Moved)]
        added += _notices_for_running_jobs(kept)
        with self.log_path(id).open("rb") as lines:
            copied = [*islice(lines, 1, len(kept) + 1), *map(encode_event, added)]
        return self.create(replace(opened, ancestors=(*opened.ancestors, id)), copied)

    def remove(self, id: str) -> None:
        from orkas_host.conversations.checkpoints.database import remove_checkpoints

        writer = LogWriter(self.log_path(id))
        try:
            Approvals(self._folders).withdraw(id)
            self.log_path(id).unlink()
            delete_tree(self.log_path(id).parent)
            for temp in self._folders.script_temps.glob(f"{id}*"):
                delete_tree(temp)
        finally:
            writer.close()
        remove_checkpoints(self._folders, id)  # This comes last, since it needs room on the disk.

    def _waiting(self) -> set[str | None]:
        return {request.conversation for request in Approvals(self._folders).waiting()}

    def _summary(self, id: str, waiting: set[str | None]) -> ConversationSummary:
        opened = next(events := self.events(id))
        assert isinstance(opened, e.Opened)
        title = next((event.text for event in events if isinstance(event, e.Told)), "")
        log = self.log_path(id)
        unfinished = "waiting" if id in waiting else "running" if is_locked(log) else "interrupted"
        title = shorten(" ".join(title[: 2 * MAX_TITLE].split()), MAX_TITLE)
        with log.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            location = _last_event(e.Moved, data, log) or opened
            status = _last_turn_status(data, log) or unfinished
        return ConversationSummary(
            id, opened.agent, location.workspace, title, status, log.stat().st_mtime, opened.on
        )


def check_message_length(message: str) -> None:
    if len(message) > MAX_MESSAGE:
        raise OrkasError("too_long", f"A message has up to {MAX_MESSAGE:,} characters. Put it in a file.")


def _notices_for_running_jobs(events: Sequence[e.Logged]) -> Iterator[e.Told]:
    ended = {(event.actor, event.job) for event in events if isinstance(event, e.Told)}
    for event in events:
        if isinstance(event, e.Launched) and (event.actor, event.job) not in ended:
            text = f"Job {event.job} stays with the original of this fork."
            yield e.Told(text, e.HOST, event.job, is_aside=True, actor=event.actor)


def _last_turn_status(data: mmap.mmap, log: Path) -> str | None:
    """Return how the last turn has ended, or None if it has not."""
    began = _start_of_last(e.Began.type, data)
    if _start_of_last(e.Finished.type, data) <= began:
        return None if began else "done"
    event = _last_event(e.Finished, data, log)
    assert event
    return None if event.goes_on else "failed" if event.beside_failure else event.status


def _last_event(kind: type[E], data: mmap.mmap, log: Path) -> E | None:
    if not (start := _start_of_last(kind.type, data)):
        return None
    event, _ = parse_line(data[start : data.find(b"\n", start)], log, f"its last {kind.type} event")
    assert isinstance(event, kind)
    return event


def _start_of_last(kind: str, data: mmap.mmap) -> int:
    """Return the offset of the last such event, or 0. JSON has no line break, so a match starts a line."""
    return data.rfind(b'\n{"type": "%s"' % kind.encode(), 0, data.rfind(b"\n")) + 1
