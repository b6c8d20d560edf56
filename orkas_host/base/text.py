"""Format text for people. Third-party text must never act on a terminal."""

import re
from collections.abc import Iterable, Sequence

# This matches control characters, direction overrides, lone surrogates, and tags that can hide a message.
_CONTROL = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]"
)
_PLAIN_ASCII = b"\t\n" + bytes(range(0x20, 0x7F))
_PIECE = 1 << 18
"""A long text is searched in pieces, since other threads cannot run during one search."""


def escape_controls(text: str) -> str:
    """Escape each character that a terminal would obey or a reader could not see."""
    return escape_controls_keeping_crlf(text.replace("\r\n", "\n"))


def escape_controls_keeping_crlf(text: str) -> str:
    """Do as `escape_controls` does, but keep the line ends, since the text may be written back to a file."""
    if any(_has_controls(text[at : at + _PIECE]) for at in range(0, len(text), _PIECE)):
        return _CONTROL.sub(_escaped, text)
    return text


def _has_controls(text: str) -> bool:
    """For ASCII, `translate` is ten times as quick as the pattern."""
    return bool(text.encode().translate(None, _PLAIN_ASCII) if text.isascii() else _CONTROL.search(text))


def _escaped(match: re.Match[str]) -> str:
    return match[0] if match.string.startswith("\r\n", match.start()) else ascii(match[0])[1:-1]


def one_line(text: str) -> str:
    return escape_controls(text).replace("\n", "\\n")


def escape_invisible(text: str) -> str:
    """Escape even characters that are merely invisible, for text that the user consents to."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3].rstrip() + "..."


def pluralize(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def did_you_mean(typed: str, known: Iterable[str], otherwise: str = "") -> str:
    import difflib

    close = difflib.get_close_matches(typed[:200], set(known))
    return f"Did you mean {' or '.join(close)}?" if close else otherwise


def diff_lines(old: Sequence[str], new: Sequence[str]) -> list[str]:
    import difflib

    lines = list(difflib.unified_diff(old, new, n=1, lineterm=""))[3:]
    return ["    ..." if line.startswith("@@") else f"  {line[0]} {line[1:]}" for line in lines]
