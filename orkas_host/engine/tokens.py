"""Estimates sizes in tokens, for what no provider has counted yet."""

from collections.abc import Callable

IMAGE_TOKENS = 1600
FRAMING_TOKENS = 8


def tokens_in(text: str) -> int:
    """Four ASCII characters make a token, as do two Cyrillic ones, or one Chinese, Japanese or Korean."""
    ascii_characters = len(text.encode("ascii", "ignore"))
    extra_bytes = len(text.encode(errors="replace")) - len(text)
    return (ascii_characters + 2 * extra_bytes + 3) // 4


def fitting_length(text: str, tokens: int, render: Callable[[str], str] = str) -> int:
    """Return about how many leading characters fit once they are rendered, and never too many."""
    length = min(len(text), 4 * tokens)
    while (size := tokens_in(render(text[:length]))) > tokens:
        length = length * tokens // size
    return length
