"""Set and delete the entries of a TOML section, and leave every comment above what it was written for.

tomlkit counts the comments above a header as the end of the table before it, and would add keys below them.
So it gets one table at a time, without those.
"""

import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import tomlkit
from tomlkit.items import InlineTable

_TRAILING_COMMENTS = re.compile(r"(?:^[ \t]*(?:#.*)?\n)*\Z", re.MULTILINE)


@dataclass
class _Table:
    text: str
    comments: str
    """These follow it."""

    def section(self, name: str) -> Mapping[str, Any]:
        return found if isinstance(found := tomllib.loads(self.text).get(name), dict) else {}

    @property
    def path(self) -> tuple[str, ...]:
        """Return the keys in its header."""
        keys, value = [], tomllib.loads(self.text.partition("\n")[0] if self.text.lstrip()[:1] == "[" else "")
        while isinstance(value, dict) and value:
            [(key, value)] = value.items()
            keys.append(key)
        return tuple(keys)


def with_fields(text: str, section: str, name: str, fields: Mapping[str, Any]) -> str:
    """Add an entry, or set these fields of one. An empty value deletes its field."""
    tables, given = [*_tables(text)], {key: value for key, value in fields.items() if value or value is False}
    for table in tables:
        if table.path[:2] == (section, name) and fields.keys() & table.path[2:3]:
            table.text = ""
    holders = (each for each in tables if len(each.path) < 3)
    if holder := next(
        (each for each in holders if name in each.section(section) or _is_inline(each, section)), None
    ):
        document: Any = tomlkit.parse(holder.text)
        if not isinstance(document[section].get(name), dict):
            document[section][name] = tomlkit.inline_table()
        entry = document[section][name]
        for key in (fields.keys() - given.keys()) & entry.keys():
            del entry[key]
        entry.update({key: _item(value) for key, value in given.items() if entry.get(key) != _item(value)})
        holder.text = tomlkit.dumps(document)
        return _joined(tables)
    new = tomlkit.dumps({section: {name: {key: _item(value) for key, value in given.items()}}})
    if earlier := [each for each in tables if each.path[:1] == (section,)]:
        earlier[-1].text += f"\n{new}"
        return _joined(tables)
    return f"{_joined(tables).rstrip()}\n\n{new}".lstrip("\n")


def without_entry(text: str, section: str, name: str) -> str:
    tables = [*_tables(text)]
    for table in (table for table in tables if name in table.section(section)):
        document: Any = tomlkit.parse(table.text)
        del document[section][name]
        table.text = "" if table.path[:2] == (section, name) else tomlkit.dumps(document)
        table.comments = table.comments if table.text else table.comments.lstrip("\n")
    return f"{_joined(tables).strip()}\n".lstrip()


def _tables(text: str) -> Iterator[_Table]:
    """Split at each header. A bracket inside a string or an array starts none, and leaves a piece invalid."""
    piece = ""
    for more in re.split(r"(?m)^(?=[ \t]*\[)", text if text.endswith("\n") else f"{text}\n"):
        piece += more
        with suppress(tomllib.TOMLDecodeError):
            tomllib.loads(piece)
            end = next(_TRAILING_COMMENTS.finditer(piece)).start()
            yield _Table(piece[:end], piece[end:])
            piece = ""


def _is_inline(table: _Table, section: str) -> bool:
    return not table.path and isinstance(tomlkit.parse(table.text).get(section), InlineTable)


def _joined(tables: list[_Table]) -> str:
    return "".join(table.text + table.comments for table in tables)


def _item(value: object) -> object:
    if not isinstance(value, dict):
        return [*value] if isinstance(value, tuple) else value
    (table := tomlkit.inline_table()).update(value)
    return table
