"""What `orkas run` shows while it waits. Piped, stdout has the last reply alone."""

import threading

import click

from orkas_host.base.terminal import can_ask
from orkas_host.base.text import inert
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
from orkas_host.safety.permissions.approvals import ApprovalRequest, Approvals


class RunOutput:
    """It follows the turns that a message leads to, and those that their jobs start."""

    def __init__(self, talk: ConversationClient, *, streams: bool) -> None:
        self.talk = talk
        self.ending: Finished | None = None
        self.spent: list[Usage] = []
        self.hush = threading.Lock()
        self._streams = streams
        self._may_stream = False
        self._has_streamed = False
        """The lead's last reply."""
        self._held: dict[str, str] = {}
        """Replies to the user, each of which may prove to be the last."""
        self._view = EventRenderer()
        self._earlier_jobs: set[str] = set()

    @property
    def room(self) -> Room:
        return self._view.room

    @property
    def jobs(self) -> list[str]:
        return sorted(_jobs_in(self.room) - self._earlier_jobs)

    @property
    def has_shown_reply(self) -> bool:
        return self._has_streamed and self.room.outcome.actor == LEAD and len(self.room.addressed) < 2

    def waiting(self) -> list[ApprovalRequest]:
        return Approvals(self.talk.folders).pending_in(self.talk.conversation)

    def catch_up(self, since: int, *, with_jobs: bool) -> None:
        """`with_jobs`, it waits for those that are running already too."""
        logged = self.talk.logged()
        self._view = EventRenderer(logged[:since])
        self._earlier_jobs = _jobs_in(self.room) - (_jobs_in(Room(logged)) if with_jobs else set())

    def hear(self, event: Event) -> bool:
        """True once there is nothing more to wait for."""
        was_stopped = isinstance(event, Told) and event.is_aside and _job(event.actor, event.job) in self.jobs
        if self._view.follow(event):
            with self.hush:
                self._show_words(event)
                for line in self._view.lines(event):
                    click.echo(line, err=True)
        if isinstance(event, Replied | Compacted):
            self.spent.append(event.usage)
        if isinstance(event, Finished) and not event.goes_on:
            self._settle()
        elif self.ending and (self.room.busy or was_stopped):
            self.ending = None if self.room.busy else Finished("aborted")
        if self.ending:
            return self.ending.status != "done" or not self.jobs
        is_users = isinstance(event, Told) and event.by == USER
        if not ((is_users or isinstance(event, Asked | Finished)) and self.is_held_up()):
            return False
        if is_users:
            click.echo("Your message waits for its agent's next step, which waits for this:", err=True)
        for id in [*self._held]:
            self._release(id)
        return True

    def is_held_up(self) -> bool:
        """By a request that nobody here can answer, once no member who was addressed can go on."""
        addressed = (self.room.actors[id] for id in self.room.addressed if id)
        is_moving = any(actor.is_busy and not actor.state.asked for actor in addressed)
        return (
            any(actor.state.asked for actor in self.room.busy)
            and not (is_moving or can_ask())
            and bool(self.waiting())
        )

    def _show_words(self, event: Event) -> None:
        id = event.actor
        match event:
            case Stepped():
                self._release(id)
                if id == LEAD:
                    self._has_streamed = False
                    self._may_stream = self._streams and self._view.has_the_stage(LEAD)
            case Said(text) if id == LEAD and self._may_stream:
                self._has_streamed = True
                click.echo(inert(text), nl=False)
            case Replied(text) if id == LEAD and self._has_streamed:
                click.echo("\n" * bool(text), nl=False)
            case Replied(text) | Used(text):
                self._held[id] = text
                is_final = isinstance(event, Replied) and not event.calls and event.ending == "whole"
                if not (is_final and self.room.actors[id].answers_user):
                    self._release(id)
            case Finished() if event.goes_on and len(self.room.addressed) == 1:
                self._release(id)

    def _release(self, id: str) -> None:
        if (text := self._held.pop(id, "")).strip():
            click.echo(self._view.words(id, text), err=True)

    def _settle(self) -> None:
        self.ending = ending = self.room.outcome
        for id in [*self._held]:
            is_in_outcome = ending.status == "done" and (id == ending.actor or len(self.room.addressed) > 1)
            self._held.pop(id) if is_in_outcome else self._release(id)
        if ending.status == "done" and self.jobs:
            said = [] if self.has_shown_reply else [inert(ending.text)]
            waiting = f"(Waiting for job {', '.join(self.jobs)}. Ctrl-C stops it.)"
            click.echo("\n".join([*said, waiting]), err=True)


def _jobs_in(room: Room) -> set[str]:
    return {_job(id, job) for id, actor in room.actors.items() for job in actor.state.jobs}


def _job(actor: str, job: str) -> str:
    return f"{job} of {actor}" if actor else job
