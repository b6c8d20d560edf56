"""A chat: the prompt stays open while the service's events arrive, so the user can type at any time."""

import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from prompt_toolkit import ANSI, PromptSession
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import ThreadedCompleter, merge_completers
from prompt_toolkit.history import ThreadedHistory
from prompt_toolkit.patch_stdout import patch_stdout
from rich.text import Text

from orkas_host.base.errors import OrkasError, code_of, describe
from orkas_host.base.text import inert
from orkas_host.cli.approvals.prompts import PRESS_ENTER, choices_for, is_answer_word, is_recent
from orkas_host.cli.chat.input import LoggedHistory, MentionCompleter, SlashCompleter, line_breaks
from orkas_host.cli.chat.screen import Screen
from orkas_host.conversations.store import ConversationStore
from orkas_host.engine.events import Answered, Asked, Event, Finished, Returned, Said
from orkas_host.groupchat.members import Members
from orkas_host.operations import approvals
from orkas_host.operations.conversations import ConversationClient
from orkas_host.packages.library import Library
from orkas_host.rendering import approval_requests
from orkas_host.rendering.events import label_of
from orkas_host.safety.permissions.approvals import ApprovalRequest, Approvals
from orkas_host.safety.permissions.runs import COMMANDER

HELP = (
    "Enter sends, even while the agent works. Ctrl-J breaks the line. Up recalls, and Ctrl-R searches.\n"
    "/NAME uses a skill, @NAME speaks to a member, and /new starts anew.\n"
    "Ctrl-C stops the agents, and Ctrl-D leaves them working."
)


class Chat:
    def __init__(self, talk: ConversationClient) -> None:
        self._talk = talk
        self._screen = Screen()
        self._follower: threading.Thread | None = None
        self._seen = 0
        """How many of the log's events, so that a follower that has lost the service misses none."""
        self._question: ApprovalRequest | None = None
        self._was_typed_ahead = False
        self._answered: ApprovalRequest | None = None
        self._withdrawn_at = -math.inf
        self._awaits_enter = False
        """The question has replaced one that was withdrawn, which the next line may be meant for."""
        slashes = SlashCompleter(Library(talk.folders, os.environ), talk.agent)
        self._prompt = PromptSession[str](
            self._above_the_cursor,
            history=ThreadedHistory(LoggedHistory(ConversationStore(talk.folders))),
            completer=ThreadedCompleter(
                merge_completers(
                    [slashes, *[MentionCompleter(Members(talk.folders))] * (talk.agent == COMMANDER)]
                )
            ),
            key_bindings=line_breaks(),
            erase_when_done=True,
            enable_suspend=True,
            reserve_space_for_menu=4,
        )
        self._prompt.app.min_redraw_interval = 0.05
        self._prompt.default_buffer.on_text_changed += self._note_clearing

    def run(self) -> None:
        with patch_stdout(raw=True):
            self._say(HELP)
            if self._talk.conversation:
                self._attempt(self._resume)
            with suppress(EOFError):
                while True:
                    self._attempt(self._take_line)
            if id := self._talk.conversation:
                still = "The agent is still at work. " * self._screen.is_busy
                self._say(f"{still}To go on: orkas chat --resume {id}")

    def _attempt(self, step: Callable[[], None]) -> None:
        try:
            step()
        except KeyboardInterrupt:
            self._attempt(self._interrupt)
        except (OrkasError, OSError) as error:
            self._say(f"Error: {describe(error)}", "red")

    def _resume(self) -> None:
        past = self._talk.logged()
        for event in past:
            self._screen.show(event)
        self._seen, is_unfinished = len(past), self._screen.is_busy
        self._follow()
        if is_unfinished:
            self._talk.send("")
            self._look_for_question()

    def _take_line(self) -> None:
        line = self._prompt.prompt().strip()
        question, is_answer = self._question, not self._was_typed_ahead
        may_be_stale = self._awaits_enter or is_recent(self._withdrawn_at)
        self._was_typed_ahead, self._awaits_enter, self._withdrawn_at = False, False, -math.inf
        if may_be_stale and is_answer_word(line.lower()):
            self._say("That has answered nothing, since its request is no longer waiting.")
        elif question and is_answer and (choice := choices_for(question)[0].get(line.lower())):
            self._answered = question
            _, grants = approvals.answer(self._talk.folders, question.id, choice[0], widely=choice[1])
            self._say(label_of(question.actor) + "\n".join(approval_requests.outcome(choice[0], grants)))
            self._follow()
        elif line in ("/exit", "/quit"):
            raise EOFError
        elif line == "/help":
            self._say(HELP)
        elif line in ("/new", "/clear"):
            self._talk = replace(self._talk, conversation=None, rows=self._talk.rows_in_force())
            self._screen = Screen()
            self._follower, self._question, self._seen = None, None, 0
            self._say("A new conversation.")
        elif line:
            self._talk.send(line)
            self._follow()
            if question:
                self._say("That waits for its agent's next step. The question is still open.")

    def _interrupt(self) -> None:
        if self._talk.stop():
            self._follow()
        elif not self._prompt.default_buffer.text:
            self._say("Ctrl-D leaves.")

    def _follow(self) -> None:
        """From where it has left off."""
        talk = self._talk

        def hear(event: Event) -> bool:
            if talk is self._talk:
                self._seen += not isinstance(event, Said)
                self._screen.show(event)
                if isinstance(event, Asked | Answered | Returned | Finished):
                    self._look_for_question()
                self._prompt.app.invalidate()
            return talk is not self._talk

        def follow() -> None:
            try:
                talk.follow(self._seen, hear)
            except (OrkasError, OSError) as error:
                cause = "The service has stopped." if code_of(error) == "service_stopped" else describe(error)
                self._screen.cut_off(f"{cause} Send a message to go on.")

        if not (self._follower and self._follower.is_alive()):
            self._follower = threading.Thread(target=follow, daemon=True)
            self._follower.start()

    def _look_for_question(self) -> None:
        """The one that is shown stays until it is answered, so that an answer never meets another."""
        pending = {
            each.id: each for each in Approvals(self._talk.folders).pending_in(self._talk.conversation)
        }
        if self._question and self._question.id in pending:
            return
        if self._question and self._question is not self._answered:
            self._withdrawn_at = time.monotonic()
        if question := next(iter(pending.values()), None):
            self._say("\n".join(approval_requests.description(question)), "yellow")
            self._was_typed_ahead = bool(self._prompt.default_buffer.text and self._prompt.app.is_running)
        self._awaits_enter = question is not None and is_recent(self._withdrawn_at)
        self._question = question

    def _note_clearing(self, line: Buffer) -> None:
        self._was_typed_ahead &= bool(line.text)

    def _above_the_cursor(self) -> ANSI:
        question, screen = self._question, self._screen
        if question and not self._was_typed_ahead:
            prompt = PRESS_ENTER if self._awaits_enter else choices_for(question)[1]
            return ANSI(f"{screen.in_progress()}\x1b[1;33m{prompt}\x1b[0m")
        state = (
            "A question waits. Send or clear this line first." if question else "Working. Ctrl-C stops it."
        )
        status = f"\x1b[2m{state}\x1b[0m\n" * screen.is_busy
        return ANSI(f"{screen.in_progress()}{status}\x1b[1;36m{screen.floor}>\x1b[0m ")

    def _say(self, text: str, style: str = "dim") -> None:
        self._screen.print(Text(inert(text), style), "")
