"""The key that a user's machines share, and what it does to all that the remote gets."""

import base64
import hashlib
import hmac
import os
import re
import zlib
from contextlib import suppress

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from orkas_host.base.errors import OrkasError

KEY_BYTES, CHECK_BYTES, NONCE_BYTES = 32, 3, 12
MIN_PADDED = 1024


class SyncKey:
    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._cipher = AESGCM(hmac.digest(secret, b"encryption", "sha256"))
        self._digest_key = hmac.digest(secret, b"digests", "sha256")

    @classmethod
    def generate(cls) -> "SyncKey":
        return cls(os.urandom(KEY_BYTES))

    @classmethod
    def parse(cls, text: str) -> "SyncKey":
        """Read a key as people copy it. Its checksum tells a typo from the key of another remote."""
        with suppress(ValueError):
            data = base64.b32decode(re.sub(r"""[\s"'-]""", "", text), casefold=True, map01="I")
            if data == _with_checksum(data[:KEY_BYTES]) and len(data) > KEY_BYTES:
                return cls(data[:KEY_BYTES])
        raise OrkasError("bad_key", "That is not a key from `orkas sync init`, or it has a typo.")

    @property
    def text(self) -> str:
        return "-".join(re.findall(".{8}", base64.b32encode(_with_checksum(self._secret)).decode()))

    @property
    def id(self) -> str:
        return self.digest("id", b"")

    def digest(self, name: str, content: bytes) -> str:
        """Name a version of an item. Without the key, nobody can test a guess against it."""
        return hmac.digest(self._digest_key, os.fsencode(name) + b"\0" + content, "sha256")[:16].hex()

    def encrypt(self, label: str, content: bytes) -> bytes:
        """Compress, pad and encrypt. The result opens only under the same label."""
        packed, nonce = zlib.compress(content), os.urandom(NONCE_BYTES)
        step = max(MIN_PADDED, 1 << max(len(packed).bit_length() - 4, 0))
        return nonce + self._cipher.encrypt(nonce, packed + bytes(-len(packed) % step), label.encode())

    def decrypt(self, label: str, data: bytes) -> bytes | None:
        with suppress(InvalidTag, ValueError):
            padded = self._cipher.decrypt(data[:NONCE_BYTES], data[NONCE_BYTES:], label.encode())
            return zlib.decompressobj().decompress(padded)
        return None


def _with_checksum(secret: bytes) -> bytes:
    return secret + hashlib.sha256(secret).digest()[:CHECK_BYTES]
