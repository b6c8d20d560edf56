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
from orkas_host.groupchat.roles import member_summary
from orkas_host.packages.library import Library
from orkas_host.safety.permissions.runs import COMMANDER

REMEMBERED_CONVERSATIONS = 20

COMMANDS = {"/help": "Show the keys", "/new": "Start a new conversation", "/exit": "Leave"}


class LoggedHistory(History):
    """The history comes from the conversations' logs, so that removing one leaves no copy behind."""

    def __init__(self, store: ConversationStore) -> None:
        super().__init__()
        self._store = store

    def load_history_strings(self) -> Iterator[str]:
        for id in self._store.ids()[:REMEMBERED_CONVERSATIONS]:
            with suppress(OrkasError, OSError):
                messages = [event for event in self._store.events(id) if isinstance(event, Told)]
                yield from (event.text for event in reversed(messages) if event.by == "user")

    def store_string(self, string: str) -> None:
        """Do nothing, since the service logs each message."""


class SlashCompleter(Completer):
    def __init__(self, library: Library, agent: str) -> None:
        self._library = library
        self._agent = agent

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        typed = document.text_before_cursor
        if typed.startswith("/") and " " not in typed:
            for name, about in self._descriptions.items():
                if name.startswith(typed):
                    yield Completion(name, -len(typed), display_meta=about)

    @cached_property
    def _descriptions(self) -> dict[str, str]:
        with suppress(OrkasError, OSError):
            library, agent = self._library, self._agent
            skills = library.for_user() if agent == COMMANDER else library.for_agent(agent)
            listed = {f"/{skill.id}": shorten(one_line(skill.description), 60) for skill in skills.listed}
            return listed | COMMANDS
        return COMMANDS


class MentionCompleter(Completer):
    def __init__(self, members: Members) -> None:
        self._members = members

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        typed = document.get_word_before_cursor(WORD=True)
        with suppress(OrkasError, OSError):
            members = self._members.all() if typed.startswith("@") else ()
            offers = {member.name: member_summary(member) for member in members}
            for name, about in (offers | {COMMANDER: "Takes the floor back"}).items() if offers else ():
                if f"@{name}".casefold().startswith(typed.casefold()):
                    yield Completion(f"@{name}", -len(typed), display_meta=shorten(one_line(about), 60))


def line_break_keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("escape", "enter")
    @keys.add("c-j")
    def break_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    return keys
