"""What each kind of item has to provide to be synced."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from orkas_host.base.folders import Folders
from orkas_host.base.masking import masked
from orkas_host.base.text import diff_lines


class ItemKind(ABC):
    """An item's key is its kind's `name`, a slash, and its own name. Its content is None if it is absent."""

    name: str
    changes_content = False
    """If this is true, an item that was written may read differently."""

    def __init__(self, folders: Folders) -> None:
        self.folders = folders

    @abstractmethod
    def stamps(self) -> Mapping[str, str]:
        """Return this machine's items by name, each with a text that changes with it, or an empty one."""

    @abstractmethod
    def read(self, name: str) -> bytes | None:
        """Return an item's content. One that cannot be read raises, so that it is not taken for deleted."""

    @abstractmethod
    def write(self, name: str, content: bytes | None) -> None: ...

    def describe(self, content: bytes) -> list[str]:
        """Return the content for the user to read, without its secrets."""
        return content.decode(errors="replace").splitlines()

    def differences(self, old: bytes | None, new: bytes | None) -> list[str]:
        from orkas_host.safety.secret_detection import mask_known_tokens  # Slow to import.

        lines = diff_lines(*([] if each is None else self.describe(each) for each in (old, new)))
        return [mask_known_tokens(masked(line)) for line in lines] or ["  One of its secrets differs."]

    def why_consent(self, name: str, old: bytes | None, new: bytes | None) -> str | None:
        """Return how a change would run code or widen rights, if it would."""
        return None

    def merge(self, name: str, mine: bytes, base: bytes, theirs: bytes) -> bytes | None:
        return None

    def locked(self) -> AbstractContextManager[None]:
        """Keep other writers out, between the last look at an item and its replacement."""
        return nullcontext()


class JsonKind(ItemKind):
    """The items of such a kind are values, and are read all at once."""

    changes_content = True
    _values: Mapping[str, Any] | None = None

    @abstractmethod
    def read_values(self) -> Mapping[str, Any]: ...

    def read_value(self, name: str) -> Any:
        """Read one item anew. A kind that can have many does so without reading the others."""
        return self.read_values().get(name)

    @abstractmethod
    def write_value(self, name: str, value: Any) -> None: ...

    def why_value_needs_consent(self, name: str, old: Any, new: Any) -> str | None:
        return None

    def stamps(self) -> Mapping[str, str]:
        self._values = self.read_values()
        return dict.fromkeys(self._values, "")

    def read(self, name: str) -> bytes | None:
        value = self.read_value(name) if self._values is None else self._values.get(name)
        return None if value is None else encode_value(value)

    def locked(self) -> AbstractContextManager[None]:
        self._values = None
        return nullcontext()

    def write(self, name: str, content: bytes | None) -> None:
        self.write_value(name, content and json.loads(content))

    def why_consent(self, name: str, old: bytes | None, new: bytes | None) -> str | None:
        return self.why_value_needs_consent(name, old and json.loads(old), new and json.loads(new))

    def describe(self, content: bytes) -> list[str]:
        return json.dumps(json.loads(content), indent=2, ensure_ascii=False).splitlines()


def encode_value(value: object) -> bytes:
    return json.dumps(value, sort_keys=True).encode()
