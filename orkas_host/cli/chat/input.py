"""The line that the user types: its history, its completions and its keys."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import History
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from orkas_host.base.errors import OrkasError
from orkas_host.base.text import one_line, shorten
from orkas_host.conversations.store import ConversationStore
from orkas_host.engine.events import Told
from orkas_host.groupchat.members import Members
from orkas_host.groupchat.roles import summary_of
from orkas_host.packages.library import Library
from orkas_host.safety.permissions.runs import COMMANDER

REMEMBERED_CONVERSATIONS = 20

COMMANDS = {"/help": "Show the keys", "/new": "Start a new conversation", "/exit": "Leave"}


class LoggedHistory(History):
    """It is read from the conversations, so no second copy outlives one that is removed."""

    def __init__(self, store: ConversationStore) -> None:
        super().__init__()
        self._store = store

    def load_history_strings(self) -> Iterator[str]:
        for id in self._store.ids()[:REMEMBERED_CONVERSATIONS]:
            with suppress(OrkasError, OSError):
                told = [each for each in self._store.events(id) if isinstance(each, Told)]
                yield from (each.text for each in reversed(told) if each.by == "user")

    def store_string(self, string: str) -> None:
        """The service has logged it."""


class SlashCompleter(Completer):
    def __init__(self, library: Library, agent: str) -> None:
        self._library = library
        self._agent = agent

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        typed = document.text_before_cursor
        if typed.startswith("/") and " " not in typed:
            for name, about in self._offers.items():
                if name.startswith(typed):
                    yield Completion(name, -len(typed), display_meta=about)

    @cached_property
    def _offers(self) -> dict[str, str]:
        with suppress(OrkasError, OSError):
            skills = (
                self._library.for_user() if self._agent == COMMANDER else self._library.for_agent(self._agent)
            )
            return {
                f"/{each.id}": shorten(one_line(each.description), 60) for each in skills.listed
            } | COMMANDS
        return COMMANDS


class MentionCompleter(Completer):
    def __init__(self, members: Members) -> None:
        self._members = members

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        typed = document.get_word_before_cursor(WORD=True)
        with suppress(OrkasError, OSError):
            members = self._members.all() if typed.startswith("@") else ()
            offers = {each.name: summary_of(each) for each in members}
            for name, about in (offers | {COMMANDER: "Takes the floor back"}).items() if offers else ():
                if f"@{name}".casefold().startswith(typed.casefold()):
                    yield Completion(f"@{name}", -len(typed), display_meta=shorten(one_line(about), 60))


def line_breaks() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("escape", "enter")
    @keys.add("c-j")
    def break_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    return keys
