"""Keep track of the secrets in a workspace's key files while agents work there."""

import os
import stat
import threading
from collections import deque
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from weakref import WeakValueDictionary

from anyio.to_thread import run_sync

from orkas_host.base import masking
from orkas_host.base.decoding import decode, is_binary
from orkas_host.base.diagnostics import write_diagnostic
from orkas_host.base.folder_watcher import FolderWatcher
from orkas_host.base.folders import Folders
from orkas_host.base.paths import identity_of, is_within
from orkas_host.base.secret_table import Secret, SecretTable
from orkas_host.safety.key_files.detection import GENERATED_FOLDERS, has_keys_in_text, is_key_file_name
from orkas_host.safety.key_files.values import secrets_of_file
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.sandbox.paths import open_without_links
from orkas_host.safety.sandbox.protected import ProtectedPaths

MAX_FOLDERS = 20_000
MAX_BYTES = 1 << 20
MAX_SECRETS = 20_000
"""Past this many secrets in a workspace, each further file has only its first few masked."""
MIN_PER_FILE = 50
MAX_FORMER_SECRETS = 2000
"""This many values that no file has any more stay masked, since a copy or a log may show one."""
KEPT_WORKSPACES = 8
MAX_INLINE_POLLS = 100
"""More folders than this are polled in a thread, so that other calls go on."""

_SKIPPED = GENERATED_FOLDERS | {".git", ".hg"}

current_key_files = ContextVar["KeyFiles"]("current_key_files")
"""These are the key files of the workspace that a tool is called for."""


class KeyFiles:
    """This walks the workspace once, and from then on looks only at changes. Threads may share it."""

    def __init__(self, folders: Folders, run: Run) -> None:
        self._folders = folders
        self._root = str(run.workspace)
        self._environment = run.environment
        self._lock = threading.RLock()
        self._watcher = FolderWatcher()
        self._root_identity: tuple[int, int] | None = None
        self._by_file: dict[str, list[Secret]] = {}
        self._secret_count = 0
        self._linked_folders: set[str] = set()
        self._former_secrets: dict[Secret, None] = {}
        self._table: SecretTable | None = None
        self._is_too_large = False

    @property
    def is_polling(self) -> bool:
        return bool(self._watcher.polled_folders)

    @asynccontextmanager
    async def masking(self) -> AsyncIterator[None]:
        await self.catch_up()  # The call may move or delete a file that has just changed.
        token = current_key_files.set(self)
        try:
            with masking.for_workspace(self.table):
                yield
        finally:
            current_key_files.reset(token)

    async def catch_up(self) -> None:
        polls_many = len(self._watcher.polled_folders) > MAX_INLINE_POLLS
        if polls_many or self._root_identity != identity_of(self._root):
            await run_sync(self._rescan, abandon_on_cancel=True)
        else:
            self._read_changes(poll_folders=True)

    def _read_changes(self, *, poll_folders: bool) -> None:
        with self._lock:
            if changed := self._watcher.take_changed(poll_folders=poll_folders):
                self._visit(changed)

    def table(self) -> SecretTable:
        with self._lock:
            self._read_changes(poll_folders=False)
            if self._table is None:
                current = (secret for secrets in self._by_file.values() for secret in secrets)
                self._table = SecretTable({*self._former_secrets, *current})
            return self._table

    def is_known(self, real: str) -> bool:
        """Return whether it has a key file's name, or a link with such a name leads to it."""
        return is_key_file_name(real) or real in self._by_file

    def examine(self, real: str, name: str = "") -> bool:
        """Return whether a file that is being opened under `name` holds keys, and if so, learn them.

        The agent may read it. It may lie outside the workspace, or be recognised only by its text.
        """
        with self._lock:
            self.table()
            text = _texts_of(real)[0]
            if (
                is_key_file := is_key_file_name(real)
                or is_key_file_name(name)
                or has_keys_in_text(real, text)
            ):
                self._watcher.watch_file(real)
                self._store(real, _secrets_in(name if is_key_file_name(name) else real, real))
            return is_key_file or bool(self._by_file.get(real))

    def _rescan(self) -> None:
        """Look at everything that has changed, and walk the workspace if it is new or has been replaced."""
        with self._lock:
            self._read_changes(poll_folders=True)
            if (identity := identity_of(self._root)) != self._root_identity:
                self._protected = ProtectedPaths(self._folders, self._environment)
                if not self._protected.why_not_grantable(self._root):
                    self._visit([self._root])
                self._root_identity = identity

    def _visit(self, paths: Iterable[str]) -> None:
        """Read the key files under `paths`, breadth first, so that a huge workspace's top is covered."""
        pending, seen = deque(paths), set()
        while pending:
            if (path := pending.popleft()) in seen:
                continue
            seen.add(path)
            if os.path.isdir(path):
                pending += self._entries_of(path)
            elif path in self._by_file or is_key_file_name(path) or _leads_to_keys(path):
                self._read(path)

    def _entries_of(self, folder: str) -> list[str]:
        """Return a folder's entries that are worth a look. Outside the workspace, only files count."""
        real = os.path.realpath(folder) if os.path.islink(folder) else folder
        is_inside = is_within(real, self._root)
        if real != folder and not is_inside:
            self._linked_folders.add(real)
        if not (real in self._linked_folders or (is_inside and real == folder)) or not self._may_walk(real):
            return []
        self._watcher.watch_new_entries(real)
        with suppress(OSError), os.scandir(real) as entries:
            return [
                entry.path
                for entry in entries
                if (is_inside and (entry.is_dir(follow_symlinks=False) or entry.is_symlink()))
                or (is_key_file_name(entry.name) and not entry.is_dir(follow_symlinks=False))
            ]
        return []

    def _may_walk(self, folder: str) -> bool:
        parent, name = os.path.split(folder)
        if folder == self._root:
            return True
        if name in _SKIPPED or (parent in self._protected.homes and name.startswith(".")):
            return False
        if self._watcher.count >= MAX_FOLDERS and folder not in self._watcher.polled_folders:
            if not self._is_too_large:
                left_out = f"Key files beyond its first {MAX_FOLDERS:,} folders are masked only once opened"
                write_diagnostic(self._folders, "tools", f"{self._root} is too large to watch. {left_out}.")
            self._is_too_large = True
            return False
        return not self._protected.why_hidden(folder)

    def _read(self, path: str) -> None:
        """Learn a file's secrets, unless it is hidden: masking must not reveal a linked file to a script."""
        if not self._protected.why_hidden(real := os.path.realpath(path)):
            self._watcher.watch_file(path)  # This comes first, so that no later write is missed.
            self._store(real, _secrets_in(path if is_key_file_name(path) else real, real))

    def _store(self, real: str, secrets: list[Secret]) -> None:
        before = self._by_file.get(real, [])
        secrets = secrets[: max(MAX_SECRETS - self._secret_count + len(before), MIN_PER_FILE)]
        if secrets != before:
            self._secret_count += len(secrets) - len(before)
            gone = dict.fromkeys(set(before).difference(secrets))
            self._former_secrets = dict.fromkeys([*self._former_secrets | gone][-MAX_FORMER_SECRETS:])
            self._table = None
        if os.path.lexists(real):
            self._by_file[real] = secrets
        else:
            self._by_file.pop(real, None)


class KeyFilesByWorkspace:
    """The runs in one workspace share its `KeyFiles`, which outlasts them for a while."""

    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self._in_use = WeakValueDictionary[str, KeyFiles]()
        self._recent = deque[KeyFiles](maxlen=KEPT_WORKSPACES)

    def for_run(self, run: Run) -> KeyFiles:
        if (files := self._in_use.get(str(run.workspace))) is None:
            files = self._in_use[str(run.workspace)] = KeyFiles(self._folders, run)
            self._recent.append(files)
        return files


async def find_new_key_files() -> None:
    """Call this between receiving text and masking it. Without inotify, nothing else finds a new key file."""
    if (files := current_key_files.get(None)) and files.is_polling:
        await files.catch_up()


def _leads_to_keys(path: str) -> bool:
    return os.path.islink(path) and is_key_file_name(os.path.realpath(path))


def _secrets_in(name: str, real: str) -> list[Secret]:
    return [*dict.fromkeys(secret for text in _texts_of(real) for secret in secrets_of_file(name, text))]


def _texts_of(real: str) -> list[str]:
    """Return the text as the file tools show it and, if that differs, as a script prints it."""
    with suppress(OSError):
        if stat.S_ISREG(os.lstat(real).st_mode):  # Opening a FIFO would wake whoever writes to it.
            with open(open_without_links(real, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                data = file.read(MAX_BYTES) or b""
            if not is_binary(data):
                printed = [] if b"\0" in data else [data.decode("utf-8-sig", "surrogateescape")]
                return [*dict.fromkeys([decode(data).text.removeprefix("\ufeff"), *printed])]
    return [""]
