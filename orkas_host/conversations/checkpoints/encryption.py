"""Encrypt the content of checkpoints, which hold files such as `.env`, with a key outside the data folder.

It is not the vault's key, since a checkpoint must be taken even while the vault is locked.
"""

import os
from functools import cached_property

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from orkas_host.base.atomic import fsync_folder, write_atomically
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders, ensure_private_folder

_KEY_BYTES, _NONCE_BYTES = 32, 12


class Cipher:
    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self._file = folders.keys / "checkpoints"

    def make_key(self) -> None:
        """Create the key, unless there is one. A database that was moved away may still need that."""
        if not self._file.exists():
            write_atomically(ensure_private_folder(self._folders.keys) / ".gitignore", "*\n")
            write_atomically(self._file, f"{os.urandom(_KEY_BYTES).hex()}\n")
            fsync_folder(self._folders.keys)

    def encrypt(self, data: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._aes.encrypt(nonce, data, None)

    def decrypt(self, data: bytes) -> bytes:
        try:
            return self._aes.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], None)
        except InvalidTag as error:
            raise self._bad_key_error() from error

    @cached_property
    def _aes(self) -> AESGCM:
        try:
            return AESGCM(bytes.fromhex(self._file.read_text("ascii")))
        except (FileNotFoundError, ValueError) as error:
            raise self._bad_key_error() from error

    def _bad_key_error(self) -> OrkasError:
        problem = f"The checkpoints' key, {self._file}, is missing or does not fit."
        advice = f"to give up the checkpoints, delete it and {self._folders.checkpoints}"
        return OrkasError("key_missing", f"{problem} Restore it from a backup or, {advice}.")
