"""JSON as people write it, and where its members lie, so that one can change while every comment stays."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_TOKEN = re.compile(
    r"""//[^\r\n]*|/\*.*?\*/|"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|[{}\[\]:,]|[^\s\ufeff{}\[\]:,"'/]+""",
    re.DOTALL,
)


class JsonMember(NamedTuple):
    key: str
    """Without its quotes. In an array, it is empty."""
    start: int
    value_start: int
    end: int
    comma: int | None


def parse(text: str) -> Any:
    """With comments and trailing commas. An error quotes nothing of the text, which may hold secrets."""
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
        hint = ", which has a curly quote" * (text[at : at + 1] in ("\u201c", "\u201d"))
        raise ValueError(f"it is not valid JSON at line {line}, column {column}{hint}") from None


def top(text: str) -> int | None:
    """Where the text's value starts. None if it has only comments."""
    return next((token.start() for token in _tokens(text, 0)), None)


def members(text: str, opening: int) -> tuple[list[JsonMember], int]:
    """Those of the object or array at `opening` in a text that parses, and where it closes."""
    found: list[JsonMember] = []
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


def comments(text: str, start: int, end: int) -> list[str]:
    return [token[0] for token in _TOKEN.finditer(text, start, end) if text[token.start()] == "/"]


def _member(own: list[re.Match[str]], comma: int | None) -> JsonMember:
    has_key = len(own) > 2 and own[1][0] == ":"
    key = own[0][0].strip("\"'") if has_key else ""
    return JsonMember(key, own[0].start(), own[2 if has_key else 0].start(), own[-1].end(), comma)


def _tokens(text: str, start: int) -> Iterator[re.Match[str]]:
    return (token for token in _TOKEN.finditer(text, start) if text[token.start()] != "/")
