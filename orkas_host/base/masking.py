"""Keep the secrets that this process knows out of what it shows, logs or returns.

The vault's secrets are masked everywhere. A workspace's are masked only in the work that is done for it.
"""

import codecs
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from itertools import pairwise
from typing import Any

from orkas_host.base.secret_table import CUT_MARGIN, MASK, MAX_CONTEXT, MIN_LENGTH, Secret, SecretTable, Span

__all__ = ["MASK", "MIN_LENGTH"]

MAX_SECRETS = 2000
"""Logins bring new tokens for as long as the service runs. The oldest are forgotten."""

TableSource = Callable[[], SecretTable]
HoldBack = Callable[[str], int]
"""The callback returns from where on a stream's text has to wait for more."""

_table = SecretTable(())
"""The table is replaced and never changed, so that reading needs no lock."""
_by_age: dict[Secret, None] = {}
_learn_lock = threading.Lock()
_sources = ContextVar[tuple[TableSource, ...]]("workspace_secrets", default=())
_collected = ContextVar[set[str] | None]("masked_values", default=None)


def register_secrets(secrets: Iterable[str | Secret]) -> None:
    """Mask these secrets from now on. A plain string is masked everywhere, if it is long enough."""
    global _table
    new = [Secret(secret) if isinstance(secret, str) else secret for secret in secrets]
    with _learn_lock:
        is_known = all(secret in _by_age for secret in new)
        for secret in new:
            _by_age[secret] = _by_age.pop(secret, None)
        for secret in list(_by_age)[:-MAX_SECRETS]:
            del _by_age[secret]
        if not is_known:
            _table = SecretTable(_by_age)


def for_workspace(source: TableSource | None) -> AbstractContextManager[None]:
    """Mask a workspace's secrets too, in this task and in the tasks and threads that it starts."""
    return _with_sources((source,) if source else ())


def also_masking(secrets: Iterable[Secret]) -> AbstractContextManager[None]:
    """Mask these on top of all that are masked now, in the same way."""
    table = SecretTable(secrets)
    return _with_sources((*_sources.get(), lambda: table))


@contextmanager
def _with_sources(sources: tuple[TableSource, ...]) -> Iterator[None]:
    token = _sources.set(sources)
    try:
        yield
    finally:
        _sources.reset(token)


def secrets_in(text: str) -> list[Secret]:
    return [*{secret for table in _tables() for secret in table.secrets_in(text)}]


def secret_spans(text: str) -> list[Span]:
    """Return where the secrets are, in order. Those that overlap are joined, so that no part of one shows."""
    return _spans(text, _tables()) if text else []


def masked(text: str) -> str:
    spans = secret_spans(text)
    return _replaced(text, spans, 0, len(text)) if spans else text


def masked_parts(text: str, start: int, stop: int) -> list[str]:
    """Cut a text in three. A secret that a cut divides is masked in the middle part."""
    spans = secret_spans(text)
    start = next((first for first, last in spans if first < start < last), start)
    stop = next((last for first, last in spans if first < stop < last), stop)
    return [
        _replaced(text, [span for span in spans if at <= span[0] < end], at, end)
        for at, end in pairwise((0, start, stop, len(text)))
    ]


@contextmanager
def collect_masked_values(values: set[str]) -> Iterator[None]:
    """Add each value that is masked in this task, or in the tasks and threads that it starts, to a set."""
    token = _collected.set(values)
    try:
        yield
    finally:
        _collected.reset(token)


def remainders_of(values: Iterable[str]) -> list[Secret]:
    """Return how the secrets that hold these values look once another machine has masked the values."""
    theirs = SecretTable(Secret(value, as_token=len(value) < MIN_LENGTH) for value in values)
    remainders = []
    for secret in (secret for table in _tables() for secret in table.secrets):
        rest = _replaced(secret.value, _spans(secret.value, [theirs]), 0, len(secret.value))
        if rest != secret.value and len(rest.replace(MASK, "")) >= MIN_LENGTH:
            remainders.append(Secret(rest))
    return remainders


def masked_bytes(data: bytes) -> bytes:
    return masked(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def masked_by_name(value: Any) -> Any:
    """Return a JSON value without the secrets that only their keys give away."""
    tables = [table for table in _tables() if table.named]

    def copied(name: str, item: Any) -> Any:
        if isinstance(item, dict):
            return {key: copied(key, each) for key, each in item.items()}
        if isinstance(item, list):
            return [copied(name, each) for each in item]
        return MASK if any((name, str(item)) in table.named for table in tables) else item

    return copied("", value) if tables else value


def map_strings(change: Callable[[str], str], value: Any) -> Any:
    """Return a copy of a JSON value, with `change` applied to its strings, keys and integers' digits."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {change(key): map_strings(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_strings(change, item) for item in value]
    if type(value) is int and (changed := change(digits := str(value))) != digits:
        return changed
    return value


def unfinished_secret(text: str) -> int:
    """Return where an ending starts that may become a secret. A program that sees this can test guesses."""
    return min(table.unfinished_from(text) for table in _tables())


def unfinished_line(text: str) -> int:
    """Return where the unfinished line starts, or the end of a long one, whatever that holds."""
    end = max(text.rfind("\n"), text.rfind("\r")) + 1
    return len(text) - CUT_MARGIN if len(text) - end > CUT_MARGIN else unfinished_secret(text[:end])


class MaskedStream:
    """This masks bytes that arrive in pieces, by holding back an ending that may be a secret's start."""

    def __init__(self, hold_back: HoldBack = unfinished_secret) -> None:
        self._hold_back = hold_back
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._tail = ""
        self._done = 0
        """This much of the tail has been passed on, and is kept only as context for the rest."""

    def feed(self, data: bytes) -> bytes:
        """Empty `data` ends the stream."""
        text, tables = self._tail + self._decoder.decode(data, final=not data), _tables()
        cut = self._hold_back(text) if data else len(text)
        spans = [(start, end) for start, end in _spans(text, tables) if start < cut and end > self._done]
        done = max(cut, self._done, *(end for _, end in spans[-1:]))
        output = _replaced(text, spans, self._done, done)
        kept = max(cut - MAX_CONTEXT, 0)
        self._tail, self._done = text[kept:], done - kept
        return output.encode(errors="surrogateescape")


def _tables() -> tuple[SecretTable, ...]:
    return (_table, *(source() for source in _sources.get()))


def _spans(text: str, tables: Iterable[SecretTable]) -> list[Span]:
    found: list[Span] = []
    for table in tables:
        found += table.spans(text)
    joined: list[Span] = []
    for start, end in sorted(found):
        if joined and start < joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def _replaced(text: str, spans: Iterable[Span], at: int, stop: int) -> str:
    parts, collected = [], _collected.get()
    for start, end in spans:
        if collected is not None:
            collected.add(text[start:end])
        parts.append(text[at:start])
        at = end
    return MASK.join([*parts, text[at:stop]])
