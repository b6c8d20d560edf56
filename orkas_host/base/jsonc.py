"""Where the members of a JSON text lie, so that one can be changed and every comment stays."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_TOKEN = re.compile(
    r"""//[^\r\n]*|/\*.*?\*/|"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|[{}\[\]:,]|[^\s\ufeff{}\[\]:,"'/]+""",
    re.DOTALL,
)


class Member(NamedTuple):
    key: str
    """Without its quotes. In an array, it is empty."""
    start: int
    value_start: int
    end: int
    comma: int | None


def top(text: str) -> int | None:
    """Where the text's value starts. Like the rest of this module, it takes text that is known to parse."""
    return next((token.start() for token in _tokens(text, 0)), None)


def members(text: str, opening: int) -> tuple[list[Member], int]:
    """Those of the object or array that starts at `opening`, and where it closes."""
    found: list[Member] = []
    own: list[re.Match[str]] = []  # The tokens of one member, without those nested in its value.
    depth = 0
    for token in _tokens(text, opening + 1):
        mark = text[token.start()]
        if depth == 0 and mark in ",}]":
            found += [_member(own, token.start() if mark == "," else None)] if own else []
            if mark != ",":
                return found, token.start()
            own = []
            continue
        depth -= mark in "}]"
        own += [token] if depth == 0 else []
        depth += mark in "{["
    raise ValueError("it ends before a bracket is closed")


def _member(own: list[re.Match[str]], comma: int | None) -> Member:
    has_key = len(own) > 2 and own[1][0] == ":"
    key = own[0][0].strip("\"'") if has_key else ""
    return Member(key, own[0].start(), own[2 if has_key else 0].start(), own[-1].end(), comma)


def _tokens(text: str, start: int) -> Iterator[re.Match[str]]:
    return (token for token in _TOKEN.finditer(text, start) if text[token.start()] != "/")
