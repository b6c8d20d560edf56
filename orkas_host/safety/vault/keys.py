"""The vault's key, in one of three homes. A key is made only for a vault that is new or being rotated."""

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from orkas_host.base.atomic import make_durable, write_atomically
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders, private
from orkas_host.safety.vault import keyrings

KEY_BYTES = 32
MIN_PASSPHRASE = 8
PASSPHRASE, NEW_PASSPHRASE = "ORKAS_PASSPHRASE", "ORKAS_NEW_PASSPHRASE"

Home = Literal["keyring", "file", "passphrase"]
Ask = Callable[[bool], str]
"""Asks the user for the passphrase, or for a new one."""


@dataclass(frozen=True)
class KeyName:
    home: Home
    id: str
    """Random. For a passphrase, it is the salt."""
    address: str = ""
    """Where the keyring was, for the agents that pass on none of the session's variables."""


class Keys:
    def __init__(self, folders: Folders, environment: Mapping[str, str], ask: Ask | None) -> None:
        self._folder = folders.keys
        self._environment = environment
        self._ask = ask

    def name_new(self, home: Home | None) -> KeyName:
        """By default the keyring's. One that is locked is an error, and no reason to do with less."""
        id = os.urandom(16).hex()
        if home is None and self._environment.get(PASSPHRASE):
            return KeyName("passphrase", id)
        if home not in (None, "keyring"):
            return KeyName(home or "file", id)
        name = KeyName("keyring", id, keyrings.address_in(self._environment) or "")
        try:
            with self._keyring(name):
                return name
        except OrkasError as error:
            if home or error.code != "no_keyring":
                raise
        return KeyName("file", id)

    def make(self, name: KeyName) -> bytes:
        if name.home == "passphrase":
            return _derived(self._new_passphrase(), name)
        key = os.urandom(KEY_BYTES)
        if name.home == "file":
            (private(self._folder) / ".gitignore").write_text("*\n")  # People keep ~/.config in git.
            write_atomically(self._file(name), f"{key.hex()}\n")
            make_durable(self._folder)
        else:
            with self._keyring(name) as keyring:
                keyring.put(name.id, key.hex())
        return self.fetch(name)  # Nothing is sealed with a key that cannot be read back.

    def fetch(self, name: KeyName) -> bytes:
        if name.home == "passphrase":
            return _derived(self._passphrase(), name)
        with suppress(FileNotFoundError, ValueError):
            if len(key := bytes.fromhex(self._stored(name) or "")) == KEY_BYTES:
                return key
        raise OrkasError(
            "key_missing",
            f"The vault's key is missing or damaged: it was {self.place_of(name)}. Restore it from a backup. "
            "To give up the stored connectors and secrets instead, run: orkas secret reset",
        )

    def discard(self, name: KeyName) -> None:
        if name.home == "file":
            for file in self._folder.glob(f"*{name.id}.key*"):  # With any draft that a kill has left.
                file.unlink()
        elif name.home == "keyring":
            with self._keyring(name) as keyring:
                keyring.discard(name.id)

    def place_of(self, name: KeyName) -> str:
        places = {"keyring": "in the OS keyring", "passphrase": "derived from your passphrase"}
        return places.get(name.home, f"in {self._file(name)}")

    def _stored(self, name: KeyName) -> str | None:
        if name.home == "file":
            return self._file(name).read_text(encoding="ascii")
        with self._keyring(name) as keyring:
            return keyring.get(name.id)

    def _file(self, name: KeyName) -> Path:
        return self._folder / f"{name.id}.key"

    def _keyring(self, name: KeyName) -> AbstractContextManager[keyrings.Keyring]:
        address = keyrings.address_in(self._environment) or name.address
        if not address:
            raise OrkasError("no_keyring", "This session has no keyring. Run this in your desktop session.")
        return keyrings.opened(address, may_prompt=self._ask is not None)

    def _passphrase(self) -> str:
        if passphrase := self._environment.get(PASSPHRASE) or (self._ask and self._ask(False)):
            return passphrase
        raise OrkasError(
            "vault_locked",
            "The vault needs its passphrase. `orkas secret unlock` opens it to agents. "
            f"Other commands ask for it in a terminal, or take {PASSPHRASE}.",
        )

    def _new_passphrase(self) -> str:
        given = self._environment.get(NEW_PASSPHRASE) or self._environment.get(PASSPHRASE)
        if not (passphrase := given or (self._ask and self._ask(True))):
            raise OrkasError("no_passphrase", f"Run this in a terminal, or set {NEW_PASSPHRASE}.")
        if len(passphrase) < MIN_PASSPHRASE:
            raise OrkasError("bad_passphrase", f"A passphrase has at least {MIN_PASSPHRASE} characters.")
        return passphrase


def ask_passphrase(is_new: bool) -> str:
    import click

    question = "A new passphrase" if is_new else "The vault's passphrase"
    return str(click.prompt(question, hide_input=True, confirmation_prompt=is_new, err=True))


def without_passphrases() -> dict[str, str]:
    """This process's variables, for a child that gets all the others."""
    return {name: value for name, value in os.environ.items() if name not in (PASSPHRASE, NEW_PASSPHRASE)}


def _derived(passphrase: str, name: KeyName) -> bytes:
    import unicodedata

    from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

    typed = os.fsencode(unicodedata.normalize("NFC", passphrase))
    return Scrypt(name.id.encode(), KEY_BYTES, n=1 << 17, r=8, p=1).derive(typed)
