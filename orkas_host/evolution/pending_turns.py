"""Find the turns that an agent has yet to reflect on, in the conversations that are bound to it."""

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
    conversation: str
    turns: Sequence[tuple[Episode, list[str]]]
    """Each turn comes with its signals."""

    @property
    def signals(self) -> list[str]:
        return [signal for _, signals in self.turns for signal in signals]

    @property
    def weight(self) -> float:
        return weight_of(self.signals)

    @property
    def endpoint(self) -> str:
        """Return the last endpoint to answer, which has seen all that came before."""
        return next((each.endpoint for each, _ in reversed(self.turns) if each.endpoint), "")

    @property
    def answered(self) -> "PendingTurns":
        """Return a copy without the last turns, if `endpoint` has not seen them."""
        answered = (number for number, (turn, _) in enumerate(self.turns, 1) if turn.endpoint)
        end = max(answered, default=len(self.turns))
        return PendingTurns(self.conversation, self.turns[:end])


def bound_conversations(store: ConversationStore, since: float) -> dict[str, list[str]]:
    """Group conversations by agent. Skip one that cannot be read, which `conversation list` reports."""
    found = defaultdict(list)
    for id in store.ids():
        with suppress(OrkasError, OSError):
            if store.log_path(id).stat().st_mtime < since:
                break
            if isinstance(opened := next(store.events(id)), Opened) and opened.agent != COMMANDER:
                found[opened.agent.casefold()].append(id)
    return found


def read_pending_turns(
    store: ConversationStore, id: str, since: float, weaknesses: Sequence[str]
) -> PendingTurns:
    """Read the turns that ended after `since`. Skip a fork's inherited turns, which are its original's."""
    with suppress(OrkasError, OSError, StopIteration):
        _, opened_at = next(events := LogReader(store.log_path(id)).read_timed())
        new = [each for each in episodes_in(events) if each.ended_at > max(since, opened_at)]
        pairs = pairwise([*new, None])
        turns = [(turn, signals_in(turn, after, weaknesses)) for turn, after in pairs if turn]
        return PendingTurns(id, turns)
    return PendingTurns(id, ())
