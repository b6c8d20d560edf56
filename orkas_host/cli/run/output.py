"""What `orkas run` shows while it waits. Piped, stdout has the last reply alone."""

import threading

import click

from orkas_host.base.terminal import can_ask
from orkas_host.base.text import escape_controls
from orkas_host.engine.events import (
    LEAD,
    USER,
    Asked,
    Compacted,
    Event,
    Finished,
    Replied,
    Said,
    Stepped,
    Told,
    Usage,
    Used,
)
from orkas_host.groupchat.room import Room
from orkas_host.operations.conversations import ConversationClient
from orkas_host.rendering.events import EventRenderer
from orkas_host.safety.permissions.approval_request import ApprovalRequest
from orkas_host.safety.permissions.approvals import Approvals


class RunOutput:
    """This prints the turns that a message leads to, and those that their background jobs start."""

    def __init__(self, client: ConversationClient, *, streams: bool) -> None:
        self.client = client
        self.outcome: Finished | None = None
        self.usages: list[Usage] = []
        self.lock = threading.Lock()
        self._streams = streams
        self._may_stream = False
        self._has_streamed = False
        """This says whether the lead agent's last reply was printed as it came."""
        self._held: dict[str, str] = {}
        """These replies to the user are held back, since each may be the last one, which goes to stdout."""
        self._renderer = EventRenderer()
        self._earlier_jobs: set[str] = set()

    @property
    def room(self) -> Room:
        return self._renderer.room

    @property
    def jobs(self) -> list[str]:
        return sorted(_jobs_in(self.room) - self._earlier_jobs)

    @property
    def has_shown_reply(self) -> bool:
        return self._has_streamed and self.room.outcome.actor == LEAD and len(self.room.addressed) < 2

    def pending_requests(self) -> list[ApprovalRequest]:
        return Approvals(self.client.folders).pending_in(self.client.conversation)

    def catch_up(self, since: int, *, with_jobs: bool) -> None:
        """Load the first `since` events. With `with_jobs`, also wait for the jobs that already run."""
        logged = self.client.read_log()
        self._renderer = EventRenderer(logged[:since])
        self._earlier_jobs = _jobs_in(self.room) - (_jobs_in(Room(logged)) if with_jobs else set())

    def on_event(self, event: Event) -> bool:
        """Print an event, and return True once there is nothing more to wait for."""
        was_stopped = (
            isinstance(event, Told) and event.is_aside and _job_name(event.actor, event.job) in self.jobs
        )
        if self._renderer.apply(event):
            with self.lock:
                self._show_reply(event)
                for line in self._renderer.lines(event):
                    click.echo(line, err=True)
        if isinstance(event, Replied | Compacted):
            self.usages.append(event.usage)
        if isinstance(event, Finished) and not event.goes_on:
            self._finish()
        elif self.outcome and (self.room.busy or was_stopped):
            self.outcome = None if self.room.busy else Finished("aborted")
        if self.outcome:
            return self.outcome.status != "done" or not self.jobs
        is_users = isinstance(event, Told) and event.by == USER
        if not ((is_users or isinstance(event, Asked | Finished)) and self.is_blocked()):
            return False
        if is_users:
            click.echo("Your message waits for its agent's next step, which waits for this:", err=True)
        for id in [*self._held]:
            self._print_held(id)
        return True

    def is_blocked(self) -> bool:
        """Return whether all that is left to do waits for an approval that nobody here can give."""
        addressed = (self.room.actors[id] for id in self.room.addressed if id)
        is_moving = any(actor.is_busy and not actor.state.asked for actor in addressed)
        return (
            any(actor.state.asked for actor in self.room.busy)
            and not (is_moving or can_ask())
            and bool(self.pending_requests())
        )

    def _show_reply(self, event: Event) -> None:
        id = event.actor
        match event:
            case Stepped():
                self._print_held(id)
                if id == LEAD:
                    self._has_streamed = False
                    self._may_stream = self._streams and self._renderer.is_only_speaker(LEAD)
            case Said(text) if id == LEAD and self._may_stream:
                self._has_streamed = True
                click.echo(escape_controls(text), nl=False)
            case Replied(text) if id == LEAD and self._has_streamed:
                click.echo(nl=bool(text))
            case Replied(text) | Used(text):
                self._held[id] = text
                is_final = isinstance(event, Replied) and not event.calls and event.ending == "whole"
                if not (is_final and self.room.actors[id].answers_user):
                    self._print_held(id)
            case Finished() if event.goes_on and len(self.room.addressed) == 1:
                self._print_held(id)

    def _print_held(self, id: str) -> None:
        if (text := self._held.pop(id, "")).strip():
            click.echo(self._renderer.reply_text(id, text), err=True)

    def _finish(self) -> None:
        self.outcome = outcome = self.room.outcome
        for id in [*self._held]:
            is_in_outcome = outcome.status == "done" and (id == outcome.actor or len(self.room.addressed) > 1)
            self._held.pop(id) if is_in_outcome else self._print_held(id)
        if outcome.status == "done" and self.jobs:
            reply = [] if self.has_shown_reply else [escape_controls(outcome.text)]
            waiting = f"(Waiting for job {', '.join(self.jobs)}. Ctrl-C stops it.)"
            click.echo("\n".join([*reply, waiting]), err=True)


def _jobs_in(room: Room) -> set[str]:
    return {_job_name(id, job) for id, actor in room.actors.items() for job in actor.state.jobs}


def _job_name(actor: str, job: str) -> str:
    return f"{job} of {actor}" if actor else job
