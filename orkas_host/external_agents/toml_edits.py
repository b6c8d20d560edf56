"""Add a table to a TOML text, or remove one, and leave every other line as it is."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, cast

import tomlkit
from tomlkit.items import Item

_HEADER = re.compile(r"""\ufeff?\s*\[\[?([\w.\s"'/-][^\],]*)\]\]?\s*(#.*)?\s*""")


def insertion(text: str, path: Sequence[str], value: Mapping[str, Any]) -> tuple[int, str]:
    """Return an offset and the text to insert there."""
    (table := tomlkit.inline_table()).update(value)
    body = "".join(f"{key} = {cast(Item, table.item(key)).as_string()}\n" for key in value)
    gap = "" if not text.lstrip("\ufeff") else "\n" if text.endswith("\n") else "\n\n"
    return len(text), f"{gap}[{'.'.join(path)}]\n{body}"


def without(text: str, path: Sequence[str]) -> str:
    """Remove a table but keep the comments. tomlkit would remove those before the next table too."""
    kept, is_inside = [], False
    for line in text.splitlines(keepends=True):
        if header := _HEADER.fullmatch(line):
            is_inside = [key.strip(" \t\"'") for key in header[1].split(".")][: len(path)] == list(path)
        if not is_inside or line.lstrip()[:1] in ("#", ""):
            kept.append(line)
    return "".join(kept)


def with_value(text: str, path: Sequence[str], value: object) -> str:
    """Set a value in a table that is written inline, or with dotted keys. None removes it."""
    bom = "\ufeff" if text.startswith("\ufeff") else ""
    container: Any = (document := tomlkit.parse(text.removeprefix(bom)))
    for key in path[:-1]:
        container = container[key]
    if value is None:
        del container[path[-1]]
    else:
        container[path[-1]] = value
    return bom + document.as_string()
