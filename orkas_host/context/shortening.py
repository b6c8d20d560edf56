"""The last resort for a conversation that cannot be sent: its longest texts go to files, as results do."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from orkas_host.context.results import cut
from orkas_host.engine.events import Shortened
from orkas_host.engine.model import Message
from orkas_host.engine.state import Journal
from orkas_host.engine.tokens import size_of, tokens_in

KEPT = 1 / 8
"""Of the window, for each text."""


def shorten_to_fit(journal: Journal, window: int, outputs: Path) -> bool:
    """True if it has shortened any."""
    state, kept = journal.state, int(KEPT * window)
    if state.tokens < window or size_of(state.briefing) + kept >= window:
        return False
    longest = sorted((each for each in _parts(state.messages) if each[0] > 2 * kept), reverse=True)
    for _, message, part, text in longest:
        journal.add(Shortened(message, part, cut(text, kept, outputs)))
        if state.tokens < window:
            break
    return bool(longest)


def _parts(messages: Sequence[Message]) -> Iterator[tuple[int, int, int, str]]:
    """Each after its size and its place."""
    for number, message in enumerate(messages):
        for part, text in enumerate(message.parts):
            yield tokens_in(text), number, part, text
