"""Take a server's entry out of an agent's config, and keep it in the vault so that it can be put back."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from orkas_host.base.errors import OrkasError
from orkas_host.base.typed_json import parse_as
from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.config_secrets import secrets_of
from orkas_host.connectors.importing.found_servers import FoundServer
from orkas_host.connectors.store import ORIGINAL_PREFIX
from orkas_host.external_agents.config_files import ConfigFile
from orkas_host.external_agents.text_edits import TextEdit
from orkas_host.safety.vault.store import Vault


@dataclass(frozen=True, repr=False)
class OriginalEntry:
    connector: str
    agent: str
    file: str
    path: tuple[str, ...]
    fields: dict[str, Any]
    removal: TextEdit
    config: ConnectorConfig
    """This is the connector's config when the entry was taken out."""
    removed_at: float

    @property
    def can_go_back(self) -> bool:
        """Return False if the project or the agent's folder has been deleted."""
        return Path(self.file).parent.is_dir()

    @property
    def vault_name(self) -> str:
        place = hashlib.sha256(ascii((self.file, self.path)).encode()).hexdigest()[:12]
        return f"{ORIGINAL_PREFIX}{self.connector}@{place}"


class OriginalEntries:
    def __init__(self, vault: Vault) -> None:
        self._vault = vault

    def all(self) -> list[OriginalEntry]:
        """Return the newest first, since in that order each file gets back its exact text."""
        found = (self._vault.get(ORIGINAL_PREFIX + name) for name in self._vault.entries(ORIGINAL_PREFIX))
        originals = (parse_as(OriginalEntry, each[1]) for each in found if each)
        return sorted(originals, key=lambda original: -original.removed_at)

    def count_for(self, agent: str) -> int:
        return sum(entry.about["agent"] == agent for entry in self._vault.entries(ORIGINAL_PREFIX).values())

    def take_out(self, id: str, config: ConnectorConfig, server: FoundServer) -> None:
        file, path = ConfigFile(server.entry.file), server.entry.path
        if (fields := file.get(path)) != server.entry.fields:
            raise OrkasError("config_changed", f"Its entry in {file.path} has just changed. Try again.")
        before = file.text
        file.remove(path)
        removal = TextEdit.between(before, file.text)
        original = OriginalEntry(id, server.agent, str(file.path), path, fields, removal, config, time.time())
        with self._vault.transaction() as transaction:  # This comes first, so that a kill loses nothing.
            transaction.put(
                original.vault_name, asdict(original), secrets_of(server.config), agent=server.agent
            )
        try:
            file.save()
        except (OrkasError, OSError):
            self._forget(original)
            raise

    def put_back(self, original: OriginalEntry, fields: dict[str, Any]) -> None:
        """Write `fields` where the entry was. If they are its own, its layout and comments return too."""
        add_server(Path(original.file), original.path, fields, original.removal)
        self._forget(original)

    def _forget(self, original: OriginalEntry) -> None:
        with self._vault.transaction() as transaction:
            transaction.delete(original.vault_name)


def add_server(
    file: Path, path: Sequence[str], fields: dict[str, Any], removal: TextEdit | None = None
) -> None:
    config = ConfigFile(file)
    if (existing := config.get(path)) is None:
        config.insert(path, fields, removal)
        config.save()
    elif existing != fields:
        raise OrkasError(
            "name_taken", f"{file} has another server called {path[-1]}. Rename it, and try again."
        )
