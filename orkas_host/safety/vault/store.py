"""The vault is one file of named entries, each sealed with AES-256-GCM and bound to its name.

An entry's metadata, `about`, is not encrypted, so that listing and removing work without the key.
"""

import base64
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

from orkas_host.base import masking
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.mirrored_file import MirroredFile
from orkas_host.base.typed_json import parse_as
from orkas_host.safety.permissions.callers import caller
from orkas_host.safety.permissions.runs import USER
from orkas_host.safety.vault.keys import PASSPHRASE, AskPassphrase, KeyRef, Keys, KeyStorage, ask_passphrase
from orkas_host.safety.vault.user_secrets import user_secrets_in

FORMAT = 1
DAMAGED_ENTRY = "damaged_entry"

_NONCE_BYTES = 12
_CHECK = "check"


@dataclass(frozen=True)
class VaultEntry:
    about: dict[str, str]
    sealed: str


@dataclass(frozen=True)
class VaultContents:
    key: KeyRef | None = None
    check: str = ""
    """This is sealed too, so that a wrong key can be told from a damaged entry."""
    spare_keys: tuple[KeyRef, ...] = ()
    """A rotation lists here the keys that it has made or retired, until they are discarded."""
    entries: dict[str, VaultEntry] = field(default_factory=dict)


_unlocked: dict[tuple[KeyRef, str], bytes] = {}
"""Keys are cached by the caller's passphrase, so that in the service it opens the vault to no other."""
_masked_contents: dict[Path, VaultContents] = {}


class Vault:
    def __init__(
        self, folders: Folders, environment: Mapping[str, str], ask: AskPassphrase | None = None
    ) -> None:
        self._folders = folders
        self.file = _vault_file(folders)
        self._keys = Keys(folders, environment, ask)
        self._passphrase = environment.get(PASSPHRASE, "")

    @classmethod
    def for_command(cls, folders: Folders) -> "Vault":
        """Return a vault that prompts for the passphrase or the keyring, if the user is at a terminal."""
        can_ask = os.isatty(0) and os.isatty(2) and caller(folders) == USER
        return cls(folders, os.environ, ask_passphrase if can_ask else None)

    def entries(self, prefix: str) -> dict[str, VaultEntry]:
        """Return the entries whose names start with `prefix`, by the rest of their names."""
        entries = self._contents().entries.items()
        return {name.removeprefix(prefix): entry for name, entry in entries if name.startswith(prefix)}

    def get(self, name: str) -> tuple[Mapping[str, str], Any] | None:
        """Return an entry's metadata and its value."""
        if name not in self._contents().entries:
            return None
        contents, key = self._unlock()
        entry = contents.entries.get(name)
        return (entry.about, _unseal(key, name, entry.sealed)["value"]) if entry else None

    @contextmanager
    def transaction(self) -> Iterator["VaultTransaction"]:
        """Yield a transaction. All of its changes are stored, or none."""
        with self.file.locked():
            before = self._contents()
            transaction = VaultTransaction(dict(before.entries), cache(self._sealing_key))
            yield transaction
            if transaction.entries != before.entries:
                self._write(replace(self._contents(), entries=transaction.entries))

    @property
    def has_unknown_secrets(self) -> bool:
        with suppress(OrkasError, OSError):
            contents = self._contents()
            return bool(contents.entries) and _masked_contents.get(self._folders.vault) is not contents
        return False

    def learn_secrets(self) -> None:
        """Load the secrets for masking. A locked vault gives out nothing, so that is no reason to fail."""
        with suppress(OrkasError, OSError):
            if self.has_unknown_secrets:
                self._unlock()

    def unlock(self) -> None:
        """Unlock the vault for every caller, as long as this process runs."""
        if ref := (contents := self._contents()).key:
            _unlocked[ref, ""] = self._fetch(ref, contents)

    def key_location(self) -> tuple[KeyStorage, str] | None:
        ref = self._contents().key
        return (ref.home, self._keys.describe_location(ref)) if ref else None

    def damaged_entries(self) -> list[str]:
        if not self._contents().key:
            return []
        contents, key = self._unlock()
        entries = contents.entries.items()
        return [name for name, entry in entries if _try_unseal(key, name, entry.sealed) is None]

    def rotate(self, home: KeyStorage | None) -> None:
        """Change the key. Whenever this is killed, the file names a key that exists and opens all of it."""
        with self.file.locked():
            old = self._contents().key
            self._rekey(self._keys.new_ref(home or (old.home if old else None)))

    def reset(self) -> Path | None:
        """Start an empty vault. Return where the old file is kept, in case its key turns up."""
        return self.file.set_aside()

    def repair(self) -> list[str]:
        """Repair the file or its spare. One that parses but is damaged must not replace a sound spare."""
        contents, spare = None, self.file.read_spare()
        with suppress(OrkasError):
            contents = self.file.read()
        if not (contents and spare) or contents == spare or self._is_intact(contents):
            return self.file.repair()
        if contents.entries.keys() >= spare.entries.keys() and self._is_intact(spare):
            return self.file.repair(is_damaged=True)
        return []

    def _is_intact(self, contents: VaultContents) -> bool:
        with suppress(OrkasError):
            key = self._key_for(contents)
            sealed = {_CHECK: contents.check} | {name: each.sealed for name, each in contents.entries.items()}
            return all(_try_unseal(key, name, each) is not None for name, each in sealed.items())
        return False

    def _sealing_key(self) -> bytes:
        """Return the key, and create it for a new vault. The caller holds the lock."""
        if self._contents().key is None:
            self._rekey(self._keys.new_ref(None))
        return self._unlock()[1]

    def _rekey(self, ref: KeyRef) -> None:
        old, old_key = self._unlock() if self._contents().key else (self._contents(), b"")
        opened = {name: _unseal(old_key, name, entry.sealed) for name, entry in old.entries.items()}
        self._write(replace(old, spare_keys=(*old.spare_keys, ref)))
        key = _unlocked[ref, self._passphrase] = self._keys.make(ref)
        entries = {name: replace(old.entries[name], sealed=_seal(key, name, opened[name])) for name in opened}
        retired = (*old.spare_keys, *filter(None, [old.key]))
        self._write(new := VaultContents(ref, _seal(key, _CHECK, {}), retired, entries))
        if retired:
            remaining = tuple(spare for spare in retired if not self._try_discard(spare))
            self._write(replace(new, spare_keys=remaining))

    def _try_discard(self, ref: KeyRef) -> bool:
        with suppress(OrkasError, OSError):
            self._keys.discard(ref)
            return True
        return False

    def _unlock(self) -> tuple[VaultContents, bytes]:
        contents = self._contents()
        try:
            key = self._key_for(contents)
        except OrkasError:
            if self._contents().key in (contents.key, None):
                raise
            return self._unlock()  # A rotation came between reading the file and fetching its key.
        if _masked_contents.get(self._folders.vault) is not contents:
            secrets = []
            for name, entry in contents.entries.items():
                if opened := _try_unseal(key, name, entry.sealed):
                    secrets += [*opened["secrets"], *user_secrets_in(name, opened["value"])]
            masking.register_secrets(secrets)
            _masked_contents[self._folders.vault] = contents
        return contents, key

    def _key_for(self, contents: VaultContents) -> bytes:
        if (ref := contents.key) is None:
            raise OrkasError("damaged_state", f"{self._folders.vault} names no key. Run: orkas secret reset")
        key = _unlocked.get((ref, self._passphrase)) or _unlocked.get((ref, ""))
        return key or _unlocked.setdefault((ref, self._passphrase), self._fetch(ref, contents))

    def _fetch(self, ref: KeyRef, contents: VaultContents) -> bytes:
        if _try_unseal(key := self._keys.fetch(ref), _CHECK, contents.check) is None:
            location = self._keys.describe_location(ref)
            subject = "That passphrase" if ref.home == "passphrase" else f"The key {location}"
            raise OrkasError("wrong_key", f"{subject} does not open the vault. Nothing was changed.")
        return key

    def _contents(self) -> VaultContents:
        return self.file.read() or VaultContents()

    def _write(self, contents: VaultContents) -> None:
        self.file.write(asdict(contents))


@lru_cache(maxsize=16)
def _vault_file(folders: Folders) -> MirroredFile[VaultContents]:
    parse, advice = partial(parse_as, VaultContents), "Restore it from a backup, or run: orkas secret reset"
    return MirroredFile(folders, folders.vault, FORMAT, parse, follows_edits=False, advice=advice)


class VaultTransaction:
    def __init__(self, entries: dict[str, VaultEntry], key: Callable[[], bytes]) -> None:
        self.entries = entries
        self._key = key

    def put(self, name: str, value: object, secrets: Iterable[str], **about: str) -> None:
        """Store a value. `secrets` are its parts to mask, besides those that the user has given as such."""
        secrets = sorted(set(secrets))
        masking.register_secrets([*secrets, *user_secrets_in(name, value)])
        sealed = _seal(self._key(), name, {"value": value, "secrets": secrets})
        self.entries[name] = VaultEntry(about, sealed)

    def update_metadata(self, name: str, **about: str) -> None:
        self.entries[name] = replace(self.entries[name], about=self.entries[name].about | about)

    def delete(self, *names: str) -> None:
        for name in names:
            self.entries.pop(name, None)


def _seal(key: bytes, name: str, fields: Mapping[str, object]) -> str:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    nonce = os.urandom(_NONCE_BYTES)
    sealed = AESGCM(key).encrypt(nonce, json.dumps(fields).encode(), name.encode())
    return base64.b64encode(nonce + sealed).decode()


def _try_unseal(key: bytes, name: str, sealed: str) -> dict[str, Any] | None:
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    with suppress(InvalidTag, ValueError):
        data = base64.b64decode(sealed)
        return dict(json.loads(AESGCM(key).decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], name.encode())))
    return None


def _unseal(key: bytes, name: str, sealed: str) -> dict[str, Any]:
    if (fields := _try_unseal(key, name, sealed)) is None:
        advice = "Run `orkas doctor --repair`, or remove it and add it again."
        raise OrkasError(DAMAGED_ENTRY, f"The vault's entry {name} was damaged or tampered with. {advice}")
    return fields
