"""Add a member to a JSON text, or remove one, and leave every other byte as it is."""

import json
import re
from collections.abc import Sequence

from orkas_host.base import jsonc

_INDENT = re.compile(r"[{\[][^\n]*\n(?:[ \t]*\r?\n)*([ \t]+)")


def insertion(text: str, path: Sequence[str], value: object) -> tuple[int, str]:
    """Return an offset and the text for it. A member goes first, so that no other's comma has to change.

    A string `value` is an item for the list at `path`.
    """
    indent = found[1] if (found := _INDENT.search(text)) else "  "
    if (opening := jsonc.top(text)) is None:
        start = "\n" if text.lstrip("\ufeff") and not text.endswith("\n") else ""
        return len(text), f"{start}{json.dumps(_nested(path, value), indent=indent, ensure_ascii=False)}\n"
    depth = 0
    while depth < len(path) and (member := _member(text, opening, path[depth])):
        opening, depth = member.value_start, depth + 1
    siblings, closing = jsonc.members(text, opening)
    inner = _nested(path[depth + 1 :], value) if path[depth:] else value
    written = json.dumps(inner, indent=indent, ensure_ascii=False)
    member_text = f"{json.dumps(path[depth])}: {written}" if path[depth:] else written
    margin = f"\n{indent * (depth + 1)}"
    before_bracket = "" if "\n" in text[opening:closing] else f"\n{indent * depth}"
    ending = "," if siblings else before_bracket
    return opening + 1, margin + member_text.replace("\n", margin) + ending


def comments_in(text: str, path: Sequence[str]) -> list[str]:
    member = _member_at(text, path)
    return jsonc.comments(text, member.start, member.end)


def without(text: str, path: Sequence[str], item: str | None = None) -> str:
    """Remove the member at `path`, which exists, or that `item` of the list there. Comments stay."""
    siblings = jsonc.members(text, _member_at(text, path if item else path[:-1]).value_start)[0]
    names = [text[each.start : each.end].strip("\"'") if item else each.key for each in siblings]
    removed = siblings[at := max(at for at, name in enumerate(names) if name == (item or path[-1]))]
    before, after = text[: removed.start], text[removed.end :]
    if removed.comma is not None:
        after = text[removed.end : removed.comma] + text[removed.comma + 1 :]
    elif at and (comma := siblings[at - 1].comma) is not None:
        before = before[:comma] + before[comma + 1 :]
    if comments := jsonc.comments(text, removed.start, removed.end):
        margin = ("\r\n" if "\r\n" in text else "\n") + " " * (len(before) - len(before.rstrip(" ")))
        return before + "".join(comment + margin for comment in comments) + after
    has_own_lines = before.rstrip(" \t").endswith("\n") and (rest := re.match(r"[ \t]*\r?\n", after))
    return before.rstrip(" \t") + after[rest.end() :] if has_own_lines and rest else before + after


def _member_at(text: str, path: Sequence[str]) -> jsonc.JsonMember:
    member: jsonc.JsonMember | None = jsonc.JsonMember("", 0, jsonc.top(text) or 0, len(text), None)
    for key in path:
        member = member and _member(text, member.value_start, key)
    assert member
    return member


def _member(text: str, opening: int, key: str) -> jsonc.JsonMember | None:
    """Return the last member with that key, which is the one that counts."""
    return next((each for each in reversed(jsonc.members(text, opening)[0]) if each.key == key), None)


def _nested(path: Sequence[str], value: object) -> object:
    return {path[0]: _nested(path[1:], value)} if path else [value] if isinstance(value, str) else value
