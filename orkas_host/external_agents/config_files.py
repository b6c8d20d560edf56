"""Edit an agent's config file. Each edit is checked by parsing its result, so nothing else changes."""

import stat
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from orkas_host.base import jsonc
from orkas_host.base.atomic import write_atomically
from orkas_host.base.errors import OrkasError
from orkas_host.external_agents import json_edits, toml_edits
from orkas_host.external_agents.text_edits import TextEdit

Data = dict[str, Any]


class ConfigFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.text = self._saved = self._read()
        self._is_toml = path.suffix == ".toml"

    @property
    def data(self) -> Data:
        return self._parse(self.text)

    def get(self, path: Sequence[str]) -> Any:
        found: Any = self.data
        for key in path:
            found = found.get(key) if isinstance(found, dict) else None
        return found

    def depth_of(self, path: Sequence[str]) -> int:
        """Return how many of the keys in `path` exist."""
        return sum(self.get(path[:length]) is not None for length in range(1, len(path) + 1))

    def insert(self, path: Sequence[str], value: Data | str, removal: TextEdit | None = None) -> str:
        """Insert `value`, and return the added text. A string is an item for the list at `path`.

        If undoing its earlier `removal` gives the right data, the value gets back its exact text.
        """
        container = expected = self.data
        for key in path[:-1]:
            container = self._checked(dict, container.setdefault(key, {}), key)
        if isinstance(value, str):
            self._checked(list, container.setdefault(path[-1], []), path[-1]).insert(0, value)
        else:
            container[path[-1]] = value
        if removal and any(
            self._accept_if_equal(text, expected, removal.old) for text in removal.undone(self.text)
        ):
            return ""
        if self._is_toml and isinstance(value, dict):
            at, added = toml_edits.insertion(self.text, path, value)
        else:
            at, added = json_edits.insertion(self.text, path, value)
        added = added.replace("\n", "\r\n") if "\r\n" in self.text else added
        if self._accept_if_equal(self.text[:at] + added + self.text[at:], expected):
            return added
        self._set_inline(path, value, expected)
        return ""

    def remove(
        self, path: Sequence[str], item: str | None = None, *, prune: int = 0, added: str = ""
    ) -> bool:
        """Remove a value, and the last `prune` keys of `path` if left empty. `added` is `insert`'s result."""
        current = self.get(path)
        if current is None or (item and not (isinstance(current, list) and item in current)):
            return False
        expected, outermost, outer_item = _without(self.data, path, item, prune)
        if added and self._accept_if_equal(self.text.replace(added, "", 1), expected):
            return True
        if self._is_toml or json_edits.comments_in(self.text, outermost):  # A comment keeps its container.
            expected, outermost, outer_item = _without(self.data, path, item, 0)
        if self._is_toml:
            text = toml_edits.without(self.text, path)
        else:
            text = json_edits.without(self.text, outermost, outer_item)
        if not self._accept_if_equal(text, expected):
            self._set_inline(path, None, expected)
        return True

    def save(self) -> None:
        if self.text == self._saved:
            return
        if self._read() != self._saved:
            message = f"{self.path} has just changed, so it was left alone. Try again."
            raise OrkasError("config_changed", message)
        if self.path.exists() and not self.path.stat().st_mode & stat.S_IWUSR:
            raise _unreadable(self.path, "it is read-only")
        write_atomically(self.path, self.text, keep_mode=True)
        self._saved = self.text

    def _set_inline(self, path: Sequence[str], value: object, expected: Data) -> None:
        if self._is_toml and self._accept_if_equal(toml_edits.with_value(self.text, path, value), expected):
            return
        raise OrkasError("bad_config", f"{self.path} cannot be edited safely, so it was left alone.")

    def _accept_if_equal(self, text: str, expected: Data, restored: str = "") -> bool:
        """Take `text` if it has that data, and no trailing comma unless the user has written one."""
        has_comma = not self._is_toml and jsonc.has_trailing_comma(text)
        if has_comma and not any(map(jsonc.has_trailing_comma, (self.text, restored))):
            return False
        with suppress(OrkasError):
            if self._comparable(self._parse(text)) == self._comparable(expected):
                self.text = text
                return True
        return False

    def _comparable(self, data: Data) -> Data:
        """Drop TOML's empty tables, since a table may exist only through the one inside it."""
        return {key: value for key, value in data.items() if value != {}} if self._is_toml else data

    def _parse(self, text: str) -> Data:
        if not self._is_toml:
            return parse_json(text, self.path)
        try:
            return tomllib.loads(text.removeprefix("\ufeff"))
        except ValueError as error:
            raise _unreadable(self.path, f"it is not valid TOML: {error}") from error

    def _checked(self, kind: type, value: Any, key: str) -> Any:
        if not isinstance(value, kind):
            raise _unreadable(self.path, f"its {key} is not {'a list' if kind is list else 'an object'}")
        return value

    def _read(self) -> str:
        try:
            return self.path.read_bytes().decode()
        except FileNotFoundError:
            return ""
        except UnicodeError as error:
            raise _unreadable(self.path, "it is not saved as UTF-8") from error


def parse_json(text: str, source: object) -> Data:
    try:
        data = jsonc.parse(text)
    except ValueError as error:
        raise _unreadable(source, str(error)) from None
    if not isinstance(data, dict):
        raise _unreadable(source, "it is not a JSON object")
    return data


def _without(
    data: Data, path: Sequence[str], item: str | None, prune: int
) -> tuple[Data, Sequence[str], str | None]:
    """Return the data as it should be, and the outermost member that has to go for that."""
    containers: list[Any] = [data]
    for key in path:
        containers.append(containers[-1][key])
    end = len(path)
    if item:
        containers[end].remove(item)
        if containers[end] or not prune:
            return data, path, item
    while end > max(len(path) - prune + 1, 1) and len(containers[end - 1]) == 1:
        end -= 1
    del containers[end - 1][path[end - 1]]
    return data, path[:end], None


def _unreadable(source: object, cause: str) -> OrkasError:
    return OrkasError("bad_config", f"Cannot use {source}: {cause}. It was left alone.")
