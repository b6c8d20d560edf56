"""The secret values that this process knows, and keeping them out of what it shows, logs or returns."""

import json
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus, unquote

MASK = "[secret]"
MIN_LENGTH = 6
"""A shorter value would turn up by chance, in text that has nothing to do with it."""
MAX_FORMS = 4000
"""Logins bring new tokens for as long as the service runs. The oldest are forgotten."""

_MIN_LINE = 20

_forms: dict[str, bytes] = {}
"""Longest first. It is replaced and never changed, so that reading needs no lock."""
_by_age: dict[str, None] = {}
_learning = threading.Lock()


def learn(secrets: Iterable[str]) -> None:
    global _forms
    forms = [form for secret in secrets for form in _spellings(secret) if len(form) >= MIN_LENGTH]
    with _learning:
        for form in forms:
            _by_age[form] = _by_age.pop(form, None)
        for form in list(_by_age)[:-MAX_FORMS]:
            del _by_age[form]
        if _by_age.keys() != _forms.keys():
            longest_first = sorted(_by_age, key=len, reverse=True)
            _forms = {form: form.encode(errors="backslashreplace") for form in longest_first}


def masked(text: str) -> str:
    for form in _forms:
        text = text.replace(form, MASK)
    return text


def masked_bytes(data: bytes) -> bytes:
    for form in _forms.values():
        data = data.replace(form, MASK.encode())
    return data


def with_each_text(change: Callable[[str], str], value: Any) -> Any:
    """A copy of a JSON value, with `change` applied to its texts and keys, and to a number's digits."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {change(key): with_each_text(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_each_text(change, item) for item in value]
    if type(value) is int and (changed := change(digits := str(value))) != digits:
        return changed
    return value


class MaskedStream:
    """Masks bytes that arrive in pieces, by holding back an ending that may be a secret's start."""

    def __init__(self) -> None:
        self._held = b""

    def feed(self, data: bytes) -> bytes:
        """Empty `data` ends the stream."""
        text = masked_bytes(self._held + data)
        cut = min((_start_in(text, form) for form in _forms.values() if data), default=len(text))
        self._held = text[cut:]
        return text[:cut]


def _start_in(text: bytes, form: bytes) -> int:
    at = max(len(text) - len(form), -1)
    while (at := text.find(form[:1], at + 1)) >= 0:
        if form.startswith(text[at:]):
            return at
    return len(text)


def _spellings(secret: str) -> Iterator[str]:
    """As a program would print it: as it is, in JSON, a URL or a traceback, or a line of a key at a time."""
    if len(secret := secret.strip()) < MIN_LENGTH:
        return
    data = secret.encode(errors="backslashreplace")
    yield from (secret, repr(secret)[1:-1], unquote(secret), quote(data, safe=""), quote_plus(data))
    yield from (json.dumps(secret, ensure_ascii=escaping)[1:-1] for escaping in (True, False))
    lines = map(str.strip, secret.splitlines())
    yield from (line for line in lines if len(line) >= _MIN_LINE and not line.startswith("-----"))
