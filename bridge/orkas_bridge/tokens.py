"""Per-run tokens. They live in the service's memory alone, so none outlasts it."""

import hmac
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

T = TypeVar("T")


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def is_secret(offered: object, secret: str) -> bool:
    return isinstance(offered, str) and offered.isascii() and hmac.compare_digest(offered, secret)


class Tokens(Generic[T]):
    def __init__(self) -> None:
        self.holders: dict[str, T] = {}

    @contextmanager
    def issued(self, holder: T) -> Iterator[str]:
        token = new_secret()
        self.holders[token] = holder
        try:
            yield token
        finally:
            del self.holders[token]

    def holder_of(self, offered: object) -> T | None:
        # Not a dict lookup, whose time would depend on how much of a token matches.
        matches = [holder for token, holder in self.holders.items() if is_secret(offered, token)]
        return matches[0] if matches else None
