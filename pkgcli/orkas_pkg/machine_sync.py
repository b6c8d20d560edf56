"""Setting up `orkas sync`, and opening it with the remote and the key that the vault keeps."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

import click

from orkas_host.base.atomic import delete_tree
from orkas_host.base.errors import OrkasError
from orkas_host.base.locks import locked
from orkas_host.base.terminal import can_ask, confirm
from orkas_host.base.text import escape_invisible
from orkas_host.safety.permissions.callers import require_user
from orkas_host.safety.vault.store import Vault
from orkas_host.sync.encryption import SyncKey
from orkas_host.sync.items import ItemKind
from orkas_host.sync.repository import BRANCH, SyncRepository
from orkas_host.sync.synchronizer import Synchronizer
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.sources.parse import parse
from orkas_pkg.sources.remote import GitRemote
from orkas_pkg.sources.source import Source, bad_source

_VAULT_ENTRY = "sync"


@dataclass(frozen=True)
class OpenSync:
    remote: str
    repository: SyncRepository
    synchronizer: Synchronizer


class MachineSync:
    def __init__(self, context: ChangeContext) -> None:
        require_user(context.folders, "sync")
        self._context = context
        self._folders = context.folders
        self._vault = Vault.for_command(context.folders)

    def init(self, remote: str) -> tuple[OpenSync, SyncKey]:
        source, key = _parse_remote(remote), SyncKey.generate()
        self._confirm_replacing()
        with self._opened(source, key) as opened:
            if opened.repository.has_branch():
                raise OrkasError(
                    "already_synced",
                    f"{source.shown} has the branch {BRANCH} already. Use `orkas sync join` with its key. If "
                    "that key is lost, delete the branch there.",
                )
            self._vault.damaged_entries()  # A locked vault must fail before the remote has a branch.
            opened.synchronizer.sync(is_first=True)
            self._store(source, key)
            return opened, key

    def join(self, remote: str, key: SyncKey) -> None:
        """Joining forgets the last sync, so that it deletes nothing on either side."""
        source = _parse_remote(remote)
        with self._opened(source, key) as opened:
            if opened.repository.fetch() is None:
                raise OrkasError(
                    "not_synced", f"{source.shown} has no branch {BRANCH}. Start with `orkas sync init`."
                )
            if (stored := self._vault.get(_VAULT_ENTRY)) and stored[1]["key"] != key.text:
                self._confirm_replacing()
            self._store(source, key)
            delete_tree(self._folders.sync_states)

    def leave(self) -> None:
        with locked(self._folders.locks / "sync"), self._vault.transaction() as transaction:
            delete_tree(self._folders.sync_states)
            delete_tree(self._folders.sync_repos)
            transaction.delete(_VAULT_ENTRY)

    @contextmanager
    def opened(self) -> Iterator[OpenSync]:
        if not (stored := self._vault.get(_VAULT_ENTRY)):
            advice = "Run `orkas sync init` on your first machine, and `orkas sync join` on the others."
            raise OrkasError("not_synced", f"This machine does not sync. {advice}")
        with self._opened(_parse_remote(stored[1]["remote"]), SyncKey.parse(stored[1]["key"])) as opened:
            yield opened

    @contextmanager
    def _opened(self, source: Source, key: SyncKey) -> Iterator[OpenSync]:
        folders, copy = self._folders, self._folders.sync_repos / key.id
        with (
            locked(folders.locks / "sync"),
            closing(SyncRepository(copy, GitRemote(source), key)) as repository,
        ):
            synchronizer = Synchronizer(
                folders.sync_states / f"{key.id}.json", repository, self._load_kinds, self._ask
            )
            yield OpenSync(source.shown, repository, synchronizer)

    def _load_kinds(self) -> list[ItemKind]:
        """These are slow to import, which can go on during the fetch. A marketplace precedes its plugins."""
        from orkas_host.sync import connectors, files, settings
        from orkas_pkg.sync_items import MarketItems, PackageItems

        configuration = (
            settings.SettingItems,
            settings.RuleItems,
            settings.AgentItems,
            files.ConfigFileItems,
        )
        contents = (files.MemoryItems, files.SkillItems, settings.DisabledSkillItems)
        return [
            *(kind(self._folders) for kind in (*configuration, *contents)),
            connectors.ConnectorItems(self._folders, self._vault),
            MarketItems(self._context),
            PackageItems(self._context),
        ]

    def _ask(self, key: str, lines: Sequence[str]) -> None:
        if can_ask() or self._context.yes:
            click.echo("\n".join(map(escape_invisible, [f"{key}: {lines[0]}", *lines[1:]])), err=True)
        confirm(f"Take this change to {key}?", yes=self._context.yes)

    def _confirm_replacing(self) -> None:
        if _VAULT_ENTRY in self._vault.entries(""):
            confirm("This machine syncs already. Forget that remote and its key?", yes=self._context.yes)

    def _store(self, source: Source, key: SyncKey) -> None:
        with self._vault.transaction() as transaction:
            transaction.put(_VAULT_ENTRY, {"remote": source.address, "key": key.text}, [key.text])


def _parse_remote(text: str) -> Source:
    source = parse(text)
    if (
        source.kind not in ("http", "ssh", "local")
        or source.ref
        or source.subfolder
        or source.skill
        or source.browser_path
    ):
        raise bad_source(
            "Give a git repo's own address: owner/repo, an https or ssh URL, or a bare repo's path."
        )
    return source
