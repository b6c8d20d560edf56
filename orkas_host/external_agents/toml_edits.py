"""Adding a table to a TOML text, and taking one out, with every other line left as it is."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, cast

import tomlkit
from tomlkit.items import Item

_HEADER = re.compile(r"""\ufeff?\s*\[\[?([\w.\s"'/-][^\],]*)\]\]?\s*(#.*)?\s*""")


def insertion(text: str, path: Sequence[str], value: Mapping[str, Any]) -> tuple[int, str]:
    """Where to put what."""
    (table := tomlkit.inline_table()).update(value)
    lines = [
        f"[{'.'.join(path)}]",
        *(f"{key} = {cast(Item, table.item(key)).as_string()}" for key in value),
        "",
    ]
    gap = "" if not text.lstrip("\ufeff") else "\n" if text.endswith("\n") else "\n\n"
    return len(text), gap + "\n".join(lines)


def without(text: str, path: Sequence[str]) -> str:
    """Lines of comment stay. tomlkit would take those before the next table for a part of this one."""
    kept, is_inside = [], False
    for line in text.splitlines(keepends=True):
        if header := _HEADER.fullmatch(line):
            is_inside = [key.strip(" \t\"'") for key in header[1].split(".")][: len(path)] == list(path)
        if not is_inside or line.lstrip()[:1] in ("#", ""):
            kept.append(line)
    return "".join(kept)


def with_value(text: str, path: Sequence[str], value: object) -> str:
    """For a table that is written inline, or with dotted keys. None takes it out."""
    mark = "\ufeff" * text.startswith("\ufeff")
    container: Any = (document := tomlkit.parse(text.removeprefix(mark)))
    for key in path[:-1]:
        container = container[key]
    if value is None:
        del container[path[-1]]
    else:
        container[path[-1]] = value
    return mark + document.as_string()
