"""Use the OS keyring: the Secret Service on Linux, and the keychain on macOS."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any, Protocol

from orkas_host.base.errors import OrkasError

_APPLICATION = "orkas-host"
_SERVICE = "org.freedesktop.secrets"
_KEYCHAIN = "keychain"


class Keyring(Protocol):
    def get(self, id: str) -> str | None: ...

    def put(self, id: str, key: str) -> None: ...

    def discard(self, id: str) -> None: ...


def find_address(environment: Mapping[str, str]) -> str | None:
    """Return where a keyring may be for a process with these variables."""
    if sys.platform == "darwin":
        return _KEYCHAIN if os.path.isdir(f"{environment.get('HOME')}/Library/Keychains") else None
    bus = f"{environment.get('XDG_RUNTIME_DIR')}/bus"
    default = f"unix:path={bus}" if os.path.exists(bus) else None
    return environment.get("DBUS_SESSION_BUS_ADDRESS") or default


def open_keyring(address: str, *, may_prompt: bool) -> AbstractContextManager[Keyring]:
    """Open a keyring. Raise `no_keyring` if there is none, and `vault_locked` if it will not open."""
    return _keychain() if address == _KEYCHAIN else _secret_service(address, may_prompt)


class _SecretServiceKeyring:
    def __init__(self, collection: Any) -> None:
        self._collection = collection

    def get(self, id: str) -> str | None:
        return next((item.get_secret().decode() for item in self._items(id)), None)

    def put(self, id: str, key: str) -> None:
        self._collection.create_item(f"{_APPLICATION} vault key", _attributes(id), key.encode())

    def discard(self, id: str) -> None:
        for item in self._items(id):
            item.delete()

    def _items(self, id: str) -> list[Any]:
        return list(self._collection.search_items(_attributes(id)))


@contextmanager
def _secret_service(address: str, may_prompt: bool) -> Iterator[Keyring]:
    """Connect without `keyring`, which takes the bus from this process's variables: the service has none."""
    import secretstorage
    from jeepney import DBusErrorResponse
    from jeepney.io.blocking import open_dbus_connection
    from secretstorage import exceptions, util

    absent = (exceptions.SecretServiceNotAvailableException, exceptions.ItemNotFoundException)
    try:
        connection = open_dbus_connection(address)
    except (OSError, RuntimeError, ValueError) as error:
        raise _no_keyring_error("no session bus answers") from error
    with closing(connection):
        try:
            util.add_match_rules(connection)
            collection = secretstorage.Collection(connection)
            if collection.is_locked() and (not may_prompt or collection.unlock()):
                raise _locked_error()
            yield _SecretServiceKeyring(collection)
        except absent as error:
            raise _no_keyring_error(f"the session has no {_SERVICE} with a default keyring") from error
        except (exceptions.SecretStorageException, DBusErrorResponse) as error:
            raise _locked_error() from error


class _MacKeyring:
    def __init__(self, keychain: Any) -> None:
        self._keychain = keychain

    def get(self, id: str) -> str | None:
        key: str | None = self._keychain.get_password(_APPLICATION, id)
        return key

    def put(self, id: str, key: str) -> None:
        self._keychain.set_password(_APPLICATION, id, key)

    def discard(self, id: str) -> None:
        if self.get(id):
            self._keychain.delete_password(_APPLICATION, id)


@contextmanager
def _keychain() -> Iterator[Keyring]:
    if sys.platform != "darwin":
        raise _no_keyring_error("the key is in a macOS keychain")
    else:
        from keyring.backends import macOS
        from keyring.errors import KeyringError

        try:
            yield _MacKeyring(macOS.Keyring())
        except KeyringError as error:
            raise _locked_error() from error


def _attributes(id: str) -> dict[str, str]:
    return {"application": _APPLICATION, "key": id}


def _no_keyring_error(cause: str) -> OrkasError:
    message = f"The keyring cannot be reached: {cause}. Run this in your desktop session."
    return OrkasError("no_keyring", message)


def _locked_error() -> OrkasError:
    message = "The keyring is locked. Unlock it, as with `orkas secret unlock`, and try again."
    return OrkasError("vault_locked", message)
