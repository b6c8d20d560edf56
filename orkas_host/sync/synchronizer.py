"""One sync: fetch, compare each item with its last synced version, apply what has arrived, and push."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from orkas_host.base.errors import NOT_AGREED, OrkasError, code_of, describe_error
from orkas_host.sync.items import ItemKind
from orkas_host.sync.manifest import ABSENT, ManifestEntry, SyncManifest
from orkas_host.sync.repository import BRANCH, SyncRepository
from orkas_host.sync.state import SyncedVersion, SyncState

MAX_ATTEMPTS = 10

AskConsent = Callable[[str, Sequence[str]], None]
"""This gets an item's key and the lines to show. Without consent it raises one of `NOT_AGREED`."""

_NEVER_SYNCED = SyncedVersion()


@dataclass
class SyncResult:
    sent: list[str] = field(default_factory=list)
    received: list[str] = field(default_factory=list)
    waiting: dict[str, list[str]] = field(default_factory=dict)
    """Each has the lines that say what it would change."""
    declined: list[str] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Item:
    kind: ItemKind
    name: str
    version: str
    """This is the version on this machine."""

    @property
    def key(self) -> str:
        return f"{self.kind.name}/{self.name}"


class Synchronizer:
    def __init__(
        self,
        state_file: Path,
        repository: SyncRepository,
        load_kinds: Callable[[], Sequence[ItemKind]],
        ask: AskConsent,
    ) -> None:
        self.result = SyncResult()
        self.manifest = SyncManifest()
        self.state = SyncState.read(state_file)
        self._stored_state = _copy_of(self.state)
        self._state_file = state_file
        self._repository = repository
        self._load_kinds = load_kinds
        self._ask = ask

    @cached_property
    def kinds(self) -> dict[str, ItemKind]:
        return {kind.name: kind for kind in self._load_kinds()}

    def sync(self, *, is_first: bool = False) -> None:
        for _ in range(MAX_ATTEMPTS):
            with ThreadPoolExecutor() as pool:  # The network takes about as long as looking at the items.
                fetching, stamps = pool.submit(self._repository.fetch), self._stamps()
            self._accept(fetching.result(), is_first)
            changed = [each for each in self._items(stamps) if any(self._changes_of(each))]
            self._check_and_note_arriving(changed)
            entries, contents = dict[str, ManifestEntry](), dict[str, bytes]()
            for item in changed:
                with self._reporting(item.key):
                    self._reconcile(item, entries, contents)
            self.state.pushing = {key: entry.version for key, entry in entries.items()}
            if not (entries or is_first) or self._push(entries, contents):
                self.result.sent += entries
                self._store_state()
                return
        raise _busy_error()

    def change_entry(self, key: str, change: Callable[[ManifestEntry], ManifestEntry]) -> None:
        """Change which versions the remote keeps of an item, and have this machine follow."""
        for _ in range(MAX_ATTEMPTS):
            self.sync()
            if self._push({key: change(self.manifest.items.get(key, ManifestEntry()))}, {}):
                return self.sync()
        raise _busy_error()

    def compare_offline(self) -> tuple[list[str], list[str]]:
        """Return the items that have changed here, and those that have arrived and are not applied."""
        self.manifest = self._repository.last_fetched()
        changes = [(each.key, *self._changes_of(each)) for each in self._items(self._stamps())]
        return [key for key, here, _ in changes if here], [key for key, _, there in changes if there]

    def _accept(self, manifest: SyncManifest | None, is_first: bool) -> None:
        state = self.state
        if not (is_first or (manifest and manifest.includes(state.pushes))):
            raise OrkasError(
                "rolled_back",
                f"The remote's branch {BRANCH} is gone, or lacks changes that it has had. Nothing was "
                "changed. If you have restored the remote from a backup, run `orkas sync join` again, "
                "which keeps what either side has.",
            )
        self.manifest = manifest or SyncManifest()
        state.pushes = self.manifest.pushes
        if state.pushes.get(state.machine) == state.last_push:
            state.mark_pushed()
        state.pushing = {}

    def _stamps(self) -> dict[ItemKind, Mapping[str, str]]:
        found = {}
        for kind in self.kinds.values():
            with self._reporting(kind.name):
                found[kind] = kind.stamps()
        return found

    def _items(self, stamps: Mapping[ItemKind, Mapping[str, str]]) -> Iterator[_Item]:
        known = [key.partition("/") for key in {*self.manifest.items, *self.state.synced}]
        for kind, own in stamps.items():
            for name in sorted({*own, *(name for prefix, _, name in known if prefix == kind.name)}):
                key, stamp = f"{kind.name}/{name}", own.get(name, "")
                if stamp and stamp == (synced := self.state.synced.get(key, _NEVER_SYNCED)).stamp:
                    yield _Item(kind, name, synced.local)
                else:
                    with self._reporting(key):
                        yield self._examined(kind, name, stamp)

    def _examined(self, kind: ItemKind, name: str, stamp: str) -> _Item:
        item, state = _Item(kind, name, self._version_of(f"{kind.name}/{name}", kind.read(name))), self.state
        if state.arriving.get(item.key) == item.version:
            state.synced[item.key] = SyncedVersion(item.version, item.version)
        if (synced := state.synced.get(item.key)) and synced.local == item.version:
            state.synced[item.key] = synced._replace(stamp=stamp)
        return item

    def _changes_of(self, item: _Item) -> tuple[bool, bool]:
        """Return whether an item has changed here, and whether it has on the remote."""
        synced = self.state.synced.get(item.key, _NEVER_SYNCED)
        return item.version != synced.local, self._entry_of(item).version != synced.remote

    def _check_and_note_arriving(self, changed: Sequence[_Item]) -> None:
        """Open every new version first, so that nothing is taken from a remote that was tampered with."""
        arriving = {each.key: self._entry_of(each).version for each in changed if self._changes_of(each)[1]}
        missing = (each for each in self.manifest.versions if not self._repository.holds(each))
        for version in filter(None, (*missing, *arriving.values())):
            self._repository.content_of(version)
        self.state.arriving = arriving
        self.state.declined = dict(self.state.declined.items() & arriving.items())
        self._store_state()

    def _reconcile(self, item: _Item, entries: dict[str, ManifestEntry], contents: dict[str, bytes]) -> None:
        """Apply the remote's change, or add this machine's to the push. An edit beats a deletion."""
        entry, (is_changed_here, is_changed_there) = self._entry_of(item), self._changes_of(item)
        if item.version == entry.version:
            self.state.synced[item.key] = SyncedVersion(item.version, item.version)
            return
        if not is_changed_here or (is_changed_there and item.version == ABSENT):
            self._apply(item, self._repository.content_of(entry.version) if entry.version else None)
            return
        content = item.kind.read(item.name)
        if is_changed_there and entry.version and content is not None:
            if (merged := self._merged(item, content)) is None:
                entry = entry._replace(conflicts=(*dict.fromkeys((entry.version, *entry.conflicts)),))
            else:
                self._apply(item, content := merged)
                self.state.synced[item.key] = SyncedVersion(entry.version, entry.version)
        entries[item.key] = entry.changed_to(version := self._version_of(item.key, content))
        contents |= {} if content is None else {version: content}

    def _merged(self, item: _Item, content: bytes) -> bytes | None:
        base = self.state.synced.get(item.key, _NEVER_SYNCED).remote
        theirs = self._repository.content_of(self._entry_of(item).version)
        return item.kind.merge(
            item.name, content, self._repository.earlier_content_of(base) if base else b"", theirs
        )

    def _apply(self, item: _Item, content: bytes | None) -> None:
        kind, old = item.kind, item.kind.read(item.name)
        if self.state.declined.get(item.key) == self._entry_of(item).version:
            raise OrkasError("declined", "You have declined this version.")
        if reason := kind.why_consent(item.name, old, content):
            self.result.waiting[item.key] = lines = [reason, *kind.differences(old, content)]
            self._ask(item.key, lines)
            del self.result.waiting[item.key]
        with kind.locked():
            if self._version_of(item.key, kind.read(item.name)) != item.version:
                raise OrkasError("changed", "It has just been changed here. Sync again.")
            kind.write(item.name, content)
            stored = self._version_of(item.key, kind.read(item.name)) if kind.changes_content else None
        version = self._version_of(item.key, content)
        self.state.synced[item.key] = SyncedVersion(version, version if stored is None else stored)
        self.result.received.append(item.key)

    def _push(self, entries: dict[str, ManifestEntry], contents: dict[str, bytes]) -> bool:
        state = self.state
        state.last_push = max(state.last_push, state.pushes.get(state.machine, 0)) + 1
        self._store_state()
        manifest = SyncManifest(
            self.manifest.items | entries, state.pushes | {state.machine: state.last_push}
        )
        if not self._repository.push(manifest, contents):
            return False
        state.mark_pushed()
        self.manifest, state.pushes = manifest, manifest.pushes
        for key in entries:
            state.arriving.pop(key, None)
        return True

    def _entry_of(self, item: _Item) -> ManifestEntry:
        return self.manifest.items.get(item.key) or ManifestEntry()

    def _version_of(self, key: str, content: bytes | None) -> str:
        return ABSENT if content is None else self._repository.key.digest(key, content)

    def _store_state(self) -> None:
        if self.state != self._stored_state:
            self.state.write(self._state_file)
            self._stored_state = _copy_of(self.state)

    @contextmanager
    def _reporting(self, key: str) -> Iterator[None]:
        """One item's failure stops no other, and that item stays as it is on both sides."""
        try:
            yield
        except (OrkasError, OSError, ValueError) as error:
            if code_of(error) == "declined":
                self.state.declined[key] = self.manifest.items[key].version
                self.result.waiting.pop(key, None)
                self.result.declined = [*dict.fromkeys((*self.result.declined, key))]
            elif code_of(error) in NOT_AGREED:
                self.result.waiting.setdefault(key, describe_error(error).splitlines())
            else:
                found = self.result.left_out if code_of(error) == "not_synced" else self.result.problems
                found[key] = describe_error(error)


def _copy_of(state: SyncState) -> SyncState:
    return SyncState(**{name: copy(value) for name, value in vars(state).items()})


def _busy_error() -> OrkasError:
    return OrkasError("sync_busy", "Other machines keep pushing first. Sync again.")
