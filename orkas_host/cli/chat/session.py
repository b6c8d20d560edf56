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

from orkas_host.base.errors import OrkasError, code_of, describe_error
from orkas_host.base.text import escape_controls
from orkas_host.cli.approvals.prompts import PRESS_ENTER, ask_fields, choices_for, is_answer_word, is_recent
from orkas_host.cli.chat.input import LoggedHistory, MentionCompleter, SlashCompleter, line_break_keys
from orkas_host.cli.chat.screen import Screen
from orkas_host.conversations.store import ConversationStore
from orkas_host.engine.events import Answered, Asked, Event, Finished, Returned, Said
from orkas_host.groupchat.members import Members
from orkas_host.operations import approvals
from orkas_host.operations.conversations import ConversationClient
from orkas_host.projects.current import library_at
from orkas_host.rendering import approval_requests
from orkas_host.rendering.approval_requests import Choice
from orkas_host.rendering.events import actor_label
from orkas_host.safety.permissions.approval_request import ApprovalRequest
from orkas_host.safety.permissions.approvals import Approvals
from orkas_host.safety.permissions.runs import COMMANDER

QUESTION_SECONDS = 0.5
HELP = (
    "Enter sends, even while the agent works. Ctrl-J breaks the line. Up recalls, and Ctrl-R searches.\n"
    "/NAME uses a skill, @NAME speaks to a member, and /new starts anew.\n"
    "Ctrl-C stops the agents, and Ctrl-D leaves them working."
)


class Chat:
    def __init__(self, client: ConversationClient) -> None:
        self._client = client
        self._screen = Screen()
        self._follower: threading.Thread | None = None
        self._seen = 0
        """This counts the logged events shown so far, so that none is missed after the service restarts."""
        self._question: ApprovalRequest | None = None
        self._looking = threading.Lock()
        self._was_typed_ahead = False
        self._answered: ApprovalRequest | None = None
        self._withdrawn_at = -math.inf
        self._awaits_enter = False
        """This is set when the question replaces a withdrawn one, which the next line may be meant for."""
        slashes = SlashCompleter(library_at(client.folders, os.environ), client.agent)
        mentions = [MentionCompleter(Members(client.folders))] if client.agent == COMMANDER else []
        self._prompt = PromptSession[str](
            self._prompt_text,
            history=ThreadedHistory(LoggedHistory(ConversationStore(client.folders))),
            completer=ThreadedCompleter(merge_completers([slashes, *mentions])),
            key_bindings=line_break_keys(),
            erase_when_done=True,
            enable_suspend=True,
            reserve_space_for_menu=4,
        )
        self._prompt.app.min_redraw_interval = 0.05
        self._prompt.default_buffer.on_text_changed += self._on_text_changed

    def run(self) -> None:
        with patch_stdout(raw=True):
            self._print(HELP)
            if self._client.on:
                self._print(f"The file tools and the shell work on {self._client.on}.")
            threading.Thread(target=self._watch_for_questions, daemon=True).start()
            if self._client.conversation:
                self._attempt(self._resume)
            with suppress(EOFError):
                while True:
                    self._attempt(self._handle_line)
            if id := self._client.conversation:
                still = "The agent is still at work. " if self._screen.is_busy else ""
                self._print(f"{still}To go on: orkas chat --resume {id}")

    def _attempt(self, step: Callable[[], None]) -> None:
        try:
            step()
        except KeyboardInterrupt:
            self._attempt(self._interrupt)
        except (OrkasError, OSError) as error:
            self._print(f"Error: {describe_error(error)}", "red")

    def _resume(self) -> None:
        past = self._client.read_log()
        for event in past:
            self._screen.show(event)
        self._seen, is_unfinished = len(past), self._screen.is_busy
        self._follow()
        if is_unfinished:
            self._client.send("")
            self._look_for_question()

    def _handle_line(self) -> None:
        line = self._prompt.prompt().strip()
        question, is_answer = self._question, not self._was_typed_ahead
        may_be_stale = self._awaits_enter or is_recent(self._withdrawn_at)
        self._was_typed_ahead, self._awaits_enter, self._withdrawn_at = False, False, -math.inf
        if may_be_stale and is_answer_word(line.lower()):
            self._print("That has answered nothing, since its request is no longer waiting.")
        elif question and is_answer and (choice := choices_for(question)[0].get(line.lower())):
            self._answer(question, choice)
        elif line in ("/exit", "/quit"):
            raise EOFError
        elif line == "/help":
            self._print(HELP)
        elif line in ("/new", "/clear"):
            self._client = replace(self._client, conversation=None, rows=self._client.rows_in_force())
            self._screen = Screen()
            self._follower, self._question, self._seen = None, None, 0
            self._print("A new conversation.")
        elif line:
            self._client.send(line)
            self._follow()
            if question:
                self._print("That waits for its agent's next step. The question is still open.")

    def _answer(self, question: ApprovalRequest, choice: Choice) -> None:
        # A prompt of its own keeps a form's values out of the history.
        typed = ask_fields(choice, lambda text: PromptSession[str]().prompt(text)) or {}
        self._answered, folders = question, self._client.folders
        _, grants = approvals.answer(folders, question.id, choice.answer, widely=choice.widely, typed=typed)
        lines = approval_requests.describe_answer(choice.answer, grants)
        self._print(actor_label(question.actor) + "\n".join(lines))
        self._follow()

    def _interrupt(self) -> None:
        if self._client.stop():
            self._follow()
        elif not self._prompt.default_buffer.text:
            self._print("Ctrl-D leaves.")

    def _follow(self) -> None:
        """Follow the conversation in a thread, from the first event that has not been shown."""
        client = self._client

        def on_event(event: Event) -> bool:
            if client is self._client:
                self._seen += 0 if isinstance(event, Said) else 1
                self._screen.show(event)
                if isinstance(event, Asked | Answered | Returned | Finished):
                    self._look_for_question()
                self._prompt.app.invalidate()
            return client is not self._client

        def follow() -> None:
            try:
                client.follow(self._seen, on_event)
            except (OrkasError, OSError) as error:
                cause = (
                    "The service has stopped."
                    if code_of(error) == "service_stopped"
                    else describe_error(error)
                )
                self._screen.disconnect(f"{cause} Send a message to go on.")

        if not (self._follower and self._follower.is_alive()):
            self._follower = threading.Thread(target=follow, daemon=True)
            self._follower.start()

    def _watch_for_questions(self) -> None:
        """A job or a server may ask at any time, and no event tells of that."""
        while True:
            time.sleep(QUESTION_SECONDS)
            if self._client.conversation and (self._question is None or self._question.is_from_running_code):
                before = self._question
                with suppress(OrkasError, OSError):
                    self._look_for_question()
                if self._question is not before:
                    self._prompt.app.invalidate()

    def _look_for_question(self) -> None:
        with self._looking:
            self._show_next_question()

    def _show_next_question(self) -> None:
        """Show the next request. One that is shown stays until it is answered, so no answer hits another."""
        requests = Approvals(self._client.folders).pending_in(self._client.conversation)
        pending = {request.id: request for request in requests}
        if self._question and self._question.id in pending:
            return
        if self._question and self._question is not self._answered:
            self._withdrawn_at = time.monotonic()
        if question := next(iter(pending.values()), None):
            self._print("\n".join(approval_requests.description(question)), "yellow")
            self._was_typed_ahead = bool(self._prompt.default_buffer.text and self._prompt.app.is_running)
        self._awaits_enter = question is not None and is_recent(self._withdrawn_at)
        self._question = question

    def _on_text_changed(self, buffer: Buffer) -> None:
        self._was_typed_ahead &= bool(buffer.text)

    def _prompt_text(self) -> ANSI:
        question, screen = self._question, self._screen
        if question and not self._was_typed_ahead:
            prompt = PRESS_ENTER if self._awaits_enter else choices_for(question)[1]
            return ANSI(f"{screen.in_progress()}\x1b[1;33m{prompt}\x1b[0m")
        hint = "A question waits. Send or clear this line first." if question else "Working. Ctrl-C stops it."
        status = f"\x1b[2m{hint}\x1b[0m\n" if screen.is_busy else ""
        return ANSI(f"{screen.in_progress()}{status}\x1b[1;36m{screen.floor}>\x1b[0m ")

    def _print(self, text: str, style: str = "dim") -> None:
        self._screen.print(Text(escape_controls(text), style), "")
