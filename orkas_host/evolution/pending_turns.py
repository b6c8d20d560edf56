"""The turns that an agent has yet to reflect on, in the conversations that are bound to it."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from orkas_host.base.errors import OrkasError
from orkas_host.conversations.log import LogReader
from orkas_host.conversations.store import ConversationStore
from orkas_host.engine.events import Opened
from orkas_host.evolution.episodes import Episode, episodes_in
from orkas_host.evolution.signals import signals_in, weight_of
from orkas_host.safety.permissions.runs import COMMANDER


@dataclass(frozen=True)
class PendingTurns:
    """One conversation's."""

    conversation: str
    turns: Sequence[tuple[Episode, list[str]]]
    """Each with its signals."""

    @property
    def signals(self) -> list[str]:
        return [signal for _, signals in self.turns for signal in signals]

    @property
    def weight(self) -> float:
        return weight_of(self.signals)

    @property
    def endpoint(self) -> str:
        """The last to answer, which has seen all that came before."""
        return next((each.endpoint for each, _ in reversed(self.turns) if each.endpoint), "")

    @property
    def answered(self) -> "PendingTurns":
        """Without the last turns, if `endpoint` has not seen them."""
        end = max(
            (at for at, (each, _) in enumerate(self.turns, 1) if each.endpoint), default=len(self.turns)
        )
        return PendingTurns(self.conversation, self.turns[:end])


def bound_conversations(store: ConversationStore, since: float) -> dict[str, list[str]]:
    """By agent. One that cannot be read is for `conversation list` to report."""
    found = defaultdict(list)
    for id in store.ids():
        with suppress(OrkasError, OSError):
            if store.log_of(id).stat().st_mtime < since:
                break
            if isinstance(opened := next(store.events(id)), Opened) and opened.agent != COMMANDER:
                found[opened.agent.casefold()].append(id)
    return found


def stretch_of(store: ConversationStore, id: str, since: float, weaknesses: Sequence[str]) -> PendingTurns:
    """A fork's first turns are older than it is, and are its original's."""
    with suppress(OrkasError, OSError, StopIteration):
        _, opened_at = next(events := LogReader(store.log_of(id)).read_timed())
        new = [each for each in episodes_in(events) if each.ended_at > max(since, opened_at)]
        pairs = pairwise([*new, None])
        return PendingTurns(
            id, [(each, signals_in(each, after, weaknesses)) for each, after in pairs if each]
        )
    return PendingTurns(id, ())
