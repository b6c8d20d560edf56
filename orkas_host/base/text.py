"""Third-party text stays text."""

import re

# Control characters, direction overrides, lone surrogates, and the tag characters that hide a message.
_ACTIVE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]"
)


def inert(text: str) -> str:
    """Spell out each character that a terminal would obey or a reader could not see."""
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return inert(text).replace("\n", "\\n")


def visible(text: str) -> str:
    """For what the user consents to: even a character that is only invisible is spelled out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3].rstrip() + "..."


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
