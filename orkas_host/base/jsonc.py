"""Parse JSON with comments, and locate its members, so that one can change while every comment stays."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

_TOKEN = re.compile(
    r"""//[^\r\n]*|/\*.*?\*/|"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|[{}\[\]:,]|[^\s\ufeff{}\[\]:,"'/]+""",
    re.DOTALL,
)


class JsonMember(NamedTuple):
    key: str
    """The key has no quotes, and is empty in an array."""
    start: int
    value_start: int
    end: int
    comma: int | None


def parse(text: str) -> Any:
    """Parse a text that may have trailing commas. An error quotes none of it, since it may hold secrets."""
    import pyjson5

    if top(text) is None:  # An empty config.
        return {}
    try:
        return pyjson5.decode(text, maxdepth=200)
    except pyjson5.Json5EOF:
        raise ValueError("it is not valid JSON: it ends before a bracket or a quote is closed") from None
    except pyjson5.Json5DecoderException as error:
        near = re.search(r"near (\d+)", error.message or "")
        at = max(int(near[1]) - 1, 0) if near else 0
        line, column = text.count("\n", 0, at) + 1, at - text.rfind("\n", 0, at)
        hint = ", which has a curly quote" if text[at : at + 1] in ("\u201c", "\u201d") else ""
        raise ValueError(f"it is not valid JSON at line {line}, column {column}{hint}") from None


def top(text: str) -> int | None:
    """Return where the text's value starts, or None if it has only comments."""
    return next((token.start() for token in _tokens(text, 0)), None)


def members(text: str, opening: int) -> tuple[list[JsonMember], int]:
    """Return the members of the object or array at `opening` in a valid text, and where it closes."""
    found: list[JsonMember] = []
    tokens: list[re.Match[str]] = []  # These are one member's tokens, without those nested in its value.
    depth = 0
    for token in _tokens(text, opening + 1):
        mark = text[token.start()]
        if depth == 0 and mark in ",}]":
            found += [_member(tokens, token.start() if mark == "," else None)] if tokens else []
            if mark != ",":
                return found, token.start()
            tokens = []
            continue
        depth -= mark in "}]"
        tokens += [token] if depth == 0 else []
        depth += mark in "{["
    raise ValueError("it ends before a bracket is closed")


def comments(text: str, start: int, end: int) -> list[str]:
    return [token[0] for token in _TOKEN.finditer(text, start, end) if text[token.start()] == "/"]


def _member(tokens: list[re.Match[str]], comma: int | None) -> JsonMember:
    has_key = len(tokens) > 2 and tokens[1][0] == ":"
    key = tokens[0][0].strip("\"'") if has_key else ""
    return JsonMember(key, tokens[0].start(), tokens[2 if has_key else 0].start(), tokens[-1].end(), comma)


def _tokens(text: str, start: int) -> Iterator[re.Match[str]]:
    return (token for token in _TOKEN.finditer(text, start) if text[token.start()] != "/")


def has_trailing_comma(text: str) -> bool:
    """Return whether the text has a comma before a bracket, which most agents' parsers refuse."""
    tokens = (token[0] for token in _tokens(text, 0))
    return any(first == "," and second in ("}", "]") for first, second in pairwise(tokens))
