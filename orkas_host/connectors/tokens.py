"""Stores one connector's login in the vault for the SDK. Every write is a compare-and-set under its lock."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from anyio.to_thread import run_sync
from mcp.client.oauth import StoreKey

from orkas_host.connectors.store import LOGIN_PREFIX, Connectors

_SECRET_FIELDS = ("access_token", "client_secret", "id_token", "refresh_token", "registration_access_token")


class VaultTokenStore:
    def __init__(self, connectors: Connectors, id: str, vault_name: str) -> None:
        self._connectors = connectors
        self._id = id
        self._entry = LOGIN_PREFIX + vault_name

    async def get(self, key: StoreKey | str, /) -> str | None:
        value: str | None = (await run_sync(self._read)).get(str(key), [None])[0]
        return value

    async def compare_and_set(
        self, key: StoreKey | str, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        # A thread is never abandoned, so a rotated refresh token is saved even if its call is cancelled.
        return await run_sync(self._replace, str(key), expected, value, ttl)

    async def put(self, key: str, value: str | None) -> None:
        while not await self.compare_and_set(key, await self.get(key), value, None):
            pass

    async def clear(self) -> None:
        def delete() -> None:
            with self._connectors.vault.transaction() as transaction:
                transaction.delete(self._entry)

        await run_sync(delete)

    def _read(self) -> dict[str, list[Any]]:
        """Return each value that has not expired, with its expiry time."""
        _, stored = self._connectors.vault.get(self._entry) or ({}, {})
        return {key: item for key, item in stored.items() if item[1] is None or item[1] > time.time()}

    def _replace(self, key: str, expected: str | None, value: str | None, ttl: int | None) -> bool:
        with self._connectors.vault.transaction() as transaction:
            stored = self._read()
            if stored.pop(key, [None])[0] != expected:
                return False
            if value is not None:
                stored[key] = [value, time.time() + ttl if ttl else None]
            secrets = [secret for text, _ in stored.values() for secret in _secrets_in(text)]
            if self._connectors.summary(self._id):  # Or it was removed while its token was being refreshed.
                transaction.put(self._entry, stored, secrets)
        return True


def _secrets_in(text: str) -> Iterator[str]:
    objects: list[dict[str, Any]] = []
    with suppress(ValueError):
        json.loads(text, object_hook=objects.append)
    return (value for each in objects for name in _SECRET_FIELDS if isinstance(value := each.get(name), str))
