"""Asking the user about waiting calls, in a terminal."""

import math
import os
import select
import termios
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial

import click

from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.folders import Folders
from orkas_host.base.terminal import can_ask
from orkas_host.base.text import escape_controls, escape_invisible, one_line
from orkas_host.operations import approvals
from orkas_host.rendering import approval_requests
from orkas_host.rendering.approval_requests import Choice
from orkas_host.safety.permissions.approval_request import ApprovalRequest
from orkas_host.safety.permissions.approvals import Approvals
from orkas_host.safety.permissions.callers import caller
from orkas_host.safety.permissions.forms import FormField, fields_of, typed_until_valid
from orkas_host.safety.permissions.runs import USER

POLL_SECONDS = 0.2
STALE_ANSWER_SECONDS = 5
"""For this long after a request is withdrawn, the user may still be about to answer it."""
PRESS_ENTER = "The request before this one is no longer waiting. Press Enter to go on to this one. "

OutputLock = AbstractContextManager[object]
"""This is held while a question is open, so that other output does not bury it."""

_NO_LOCK = nullcontext()
_OFFERS = {
    "o": ("[o]nce", "once", "y", "yes"),
    "r": ("for the rest of its [r]un", "run", "this run"),
    "a": ("[a]lways", "always"),
    "c": ("always for the whole [c]onnector", "connector"),
    "w": ("always for the [w]hole of {domain}", "domain"),
    "t": ("always for a set of [t]ools", "tools"),
    "y": ("[y]es", "yes"),
    "d": ("or [d]eny", "deny", "n", "no"),
}
"""Each answer's key maps to its wording in the question, followed by the other words that choose it."""


def choices_for(request: ApprovalRequest) -> tuple[dict[str, Choice], str]:
    """Return the choice for each word that may be typed, and the question that offers them."""
    offered = approval_requests.choices_by_key(request)
    answers = {word: choice for key, choice in offered.items() for word in (key, *_OFFERS[key][1:])}
    prefix = one_line(f"[{request.actor}] {request.tool}, request {request.id}: ") if request.actor else ""
    offers = ", ".join(_OFFERS[key][0] for key in offered).format(domain=approval_requests.domain_of(request))
    return (
        answers,
        f"{prefix}{offered['y'].label}: {offers}? " if "y" in offered else f"{prefix}Allow it {offers}? ",
    )


def ask_fields(choice: Choice, read_line: Callable[[str], str | None]) -> dict[str, str] | None:
    def ask(field: FormField, problem: str) -> str | None:
        before = f"{escape_invisible(problem)}\n" if problem else ""
        return read_line(f"{before}{approval_requests.describe_field(field)}: ")

    return typed_until_valid(fields_of(choice.form), ask)


def is_answer_word(word: str) -> bool:
    return any(word in (key, *words[1:]) for key, words in _OFFERS.items())


def is_recent(withdrawn_at: float) -> bool:
    return time.monotonic() - withdrawn_at < STALE_ANSWER_SECONDS


class Prompter:
    def __init__(
        self, folders: Folders, terminal: int, stop: threading.Event, lock: OutputLock = _NO_LOCK
    ) -> None:
        self._folders = folders
        self._approvals = Approvals(folders)
        self._terminal = terminal
        self._stop = stop
        self._lock = lock
        self._withdrawn_at = -math.inf
        self._matches: Callable[[ApprovalRequest], bool] = bool

    def serve(self, matches: Callable[[ApprovalRequest], bool] = bool) -> None:
        self._matches = matches
        while not self._stop.is_set():
            waiting = self._approvals.pending(matches) if self._can_read_terminal() else []
            if not waiting:
                self._stop.wait(POLL_SECONDS)
                continue
            with self._lock:
                choice = self._ask(request := waiting[0])
                if choice and (typed := ask_fields(choice, partial(self._read_line, request))) is not None:
                    self._apply(request, choice, typed)

    def _can_read_terminal(self) -> bool:
        """Return False in a background job, or while a full-screen program has turned line editing off."""
        with suppress(OSError):  # A terminal that is not our controlling one has no jobs.
            if os.tcgetpgrp(self._terminal) != os.getpgrp():
                return False
        return bool(termios.tcgetattr(self._terminal)[3] & termios.ICANON)

    def _ask(self, request: ApprovalRequest) -> Choice | None:
        answers, question = choices_for(request)
        termios.tcflush(self._terminal, termios.TCIFLUSH)  # What was typed before the question is no answer.
        click.echo("\n".join(["", *approval_requests.description(request)]), err=True)
        if is_recent(self._withdrawn_at):
            if self._read_line(request, PRESS_ENTER) is None:
                return None
            self._withdrawn_at = -math.inf
        while (line := self._read_line(request, question)) is not None:
            if line.lower() in answers:
                return answers[line.lower()]
            click.echo("Type one of the letters in brackets, and Enter.", err=True)
        return None

    def _read_line(self, request: ApprovalRequest, prompt: str) -> str | None:
        click.echo(prompt, err=True, nl=False)
        while not select.select([self._terminal], [], [], POLL_SECONDS)[0]:
            waiting = [each.id for each in self._approvals.pending(self._matches)]
            if self._stop.is_set() or request.id not in waiting:
                click.echo("\nIt is no longer waiting.", err=True)
                self._withdrawn_at = time.monotonic()
                return None
        if line := os.read(self._terminal, 1 << 16):
            return line.decode(errors="replace").strip()
        self._stop.set()
        return None

    def _apply(self, request: ApprovalRequest, choice: Choice, typed: Mapping[str, str]) -> None:
        try:
            _, grants = approvals.answer(
                self._folders, request.id, choice.answer, widely=choice.widely, typed=typed
            )
            lines = approval_requests.describe_answer(choice.answer, grants)
        except (OrkasError, OSError) as error:
            lines = [describe_error(error)]
        click.echo("\n".join(map(one_line, lines)), err=True)


@contextmanager
def asking_about(
    folders: Folders, matches: Callable[[ApprovalRequest], bool], lock: OutputLock = _NO_LOCK
) -> Iterator[None]:
    """While the block runs, ask about matching requests in this terminal, whenever nothing else uses it."""
    stop = threading.Event()

    def serve() -> None:
        try:
            # Stderr, since a headless agent often has its prompt piped in.
            Prompter(folders, 2, stop, lock).serve(matches)
        except (OrkasError, OSError, termios.error) as error:
            click.echo(
                escape_controls(f"Cannot ask here ({describe_error(error)}). Use `orkas approvals watch`."),
                err=True,
            )

    (thread := threading.Thread(target=serve)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def asking_about_own_code(folders: Folders) -> AbstractContextManager[None]:
    """Ask here about the connections and questions of what the user's command runs, if it has a terminal."""
    if not (can_ask() and caller(folders) == USER):
        return nullcontext()
    return asking_about(folders, lambda request: request.agent == USER and request.is_from_running_code)
