"""Create and fetch the vault's key, which is kept in the keyring or a file, or derived from a passphrase."""

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from orkas_host.base.atomic import fsync_folder, write_atomically
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.safety.vault import keyrings

KEY_BYTES = 32
MIN_PASSPHRASE = 8
PASSPHRASE, NEW_PASSPHRASE = "ORKAS_PASSPHRASE", "ORKAS_NEW_PASSPHRASE"

KeyStorage = Literal["keyring", "file", "passphrase"]
AskPassphrase = Callable[[bool], str]
"""This asks the user for the passphrase or, given True, for a new one."""


@dataclass(frozen=True)
class KeyRef:
    home: KeyStorage
    id: str
    """This is random. For a passphrase it serves as the salt."""
    address: str = ""
    """This is where the keyring was, for agents that pass on none of the session's variables."""


class Keys:
    def __init__(self, folders: Folders, environment: Mapping[str, str], ask: AskPassphrase | None) -> None:
        self._folder = folders.keys
        self._environment = environment
        self._ask = ask

    def new_ref(self, home: KeyStorage | None) -> KeyRef:
        """Choose where a new key goes, by default the keyring. A locked one is an error, with no fallback."""
        id = os.urandom(16).hex()
        if home is None and self._environment.get(PASSPHRASE):
            return KeyRef("passphrase", id)
        if home not in (None, "keyring"):
            return KeyRef(home or "file", id)
        ref = KeyRef("keyring", id, keyrings.find_address(self._environment) or "")
        try:
            with self._keyring(ref):
                return ref
        except OrkasError as error:
            if home or error.code != "no_keyring":
                raise
        return KeyRef("file", id)

    def make(self, ref: KeyRef) -> bytes:
        """Create and store a key. Only a vault that is new or being rotated gets one."""
        if ref.home == "passphrase":
            return _derive_key(self._new_passphrase(), ref)
        key = os.urandom(KEY_BYTES)
        if ref.home == "file":
            (ensure_private_folder(self._folder) / ".gitignore").write_text(
                "*\n"
            )  # People keep ~/.config in git.
            write_atomically(self._file(ref), f"{key.hex()}\n")
            fsync_folder(self._folder)
        else:
            with self._keyring(ref) as keyring:
                keyring.put(ref.id, key.hex())
        return self.fetch(ref)  # Nothing is sealed with a key that cannot be read back.

    def fetch(self, ref: KeyRef) -> bytes:
        if ref.home == "passphrase":
            return _derive_key(self._passphrase(), ref)
        with suppress(FileNotFoundError, ValueError):
            if len(key := bytes.fromhex(self._read_stored(ref) or "")) == KEY_BYTES:
                return key
        problem = f"The vault's key is missing or damaged: it was {self.describe_location(ref)}."
        advice = "To give up the stored connectors and secrets instead, run: orkas secret reset"
        raise OrkasError("key_missing", f"{problem} Restore it from a backup. {advice}")

    def discard(self, ref: KeyRef) -> None:
        if ref.home == "file":
            for file in self._folder.glob(f"*{ref.id}.key*"):  # This includes a killed write's temp file.
                file.unlink()
        elif ref.home == "keyring":
            with self._keyring(ref) as keyring:
                keyring.discard(ref.id)

    def describe_location(self, ref: KeyRef) -> str:
        locations = {"keyring": "in the OS keyring", "passphrase": "derived from your passphrase"}
        return locations.get(ref.home, f"in {self._file(ref)}")

    def _read_stored(self, ref: KeyRef) -> str | None:
        if ref.home == "file":
            return self._file(ref).read_text(encoding="ascii")
        with self._keyring(ref) as keyring:
            return keyring.get(ref.id)

    def _file(self, ref: KeyRef) -> Path:
        return self._folder / f"{ref.id}.key"

    def _keyring(self, ref: KeyRef) -> AbstractContextManager[keyrings.Keyring]:
        address = keyrings.find_address(self._environment) or ref.address
        if not address:
            raise OrkasError("no_keyring", "This session has no keyring. Run this in your desktop session.")
        return keyrings.open_keyring(address, may_prompt=self._ask is not None)

    def _passphrase(self) -> str:
        if passphrase := self._environment.get(PASSPHRASE) or (self._ask and self._ask(False)):
            return passphrase
        problem = "The vault needs its passphrase. `orkas secret unlock` opens it to agents."
        advice = f"Other commands ask for it in a terminal, or take {PASSPHRASE}."
        raise OrkasError("vault_locked", f"{problem} {advice}")

    def _new_passphrase(self) -> str:
        given = self._environment.get(NEW_PASSPHRASE) or self._environment.get(PASSPHRASE)
        if not (passphrase := given or (self._ask and self._ask(True))):
            message = f"The vault needs a new passphrase. Run this in a terminal, or set {NEW_PASSPHRASE}."
            raise OrkasError("no_passphrase", message)
        if len(passphrase) < MIN_PASSPHRASE:
            raise OrkasError("bad_passphrase", f"A passphrase has at least {MIN_PASSPHRASE} characters.")
        return passphrase


def ask_passphrase(is_new: bool) -> str:
    import click

    question = "A new passphrase" if is_new else "The vault's passphrase"
    return str(click.prompt(question, hide_input=True, confirmation_prompt=is_new, err=True))


def environment_without_passphrases() -> dict[str, str]:
    """Return this process's variables for a child, without the vault's passphrases."""
    return {name: value for name, value in os.environ.items() if name not in (PASSPHRASE, NEW_PASSPHRASE)}


def _derive_key(passphrase: str, ref: KeyRef) -> bytes:
    import unicodedata

    from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

    encoded = os.fsencode(unicodedata.normalize("NFC", passphrase))
    return Scrypt(ref.id.encode(), KEY_BYTES, n=1 << 17, r=8, p=1).derive(encoded)
