"""Move a conversation's longest texts to files. This is the last resort when it is too long to send."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from orkas_host.context.results import truncate_to_file
from orkas_host.engine.event_sizes import estimate_tokens
from orkas_host.engine.events import Shortened
from orkas_host.engine.model import Message
from orkas_host.engine.state import Journal
from orkas_host.engine.tokens import tokens_in

KEPT_SHARE = 1 / 8
"""Each shortened text keeps this share of the window."""


def shorten_to_fit(journal: Journal, window: int, outputs: Path) -> bool:
    """Shorten the longest texts until the conversation fits. Return whether any was shortened."""
    state, kept = journal.state, int(KEPT_SHARE * window)
    if state.tokens < window or estimate_tokens(state.briefing) + kept >= window:
        return False
    longest = sorted((item for item in _parts(state.messages) if item[0] > 2 * kept), reverse=True)
    for _, message, part, text in longest:
        journal.add(Shortened(message, part, truncate_to_file(text, kept, outputs)))
        if state.tokens < window:
            break
    return bool(longest)


def _parts(messages: Sequence[Message]) -> Iterator[tuple[int, int, int, str]]:
    """Yield each text after its size in tokens, its message's index and its index in that message."""
    for number, message in enumerate(messages):
        for part, text in enumerate(message.parts):
            yield tokens_in(text), number, part, text
