"""The search index of the documents that the user has added. Each use first brings it up to date."""

import json
import os
import re
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from orkas_host.base import documents
from orkas_host.base.decoding import decode, is_binary
from orkas_host.base.disk import is_disk_full
from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.folder_watcher import FolderWatcher
from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.base.masking import MASK, for_workspace, masked
from orkas_host.base.paths import path_and_parents
from orkas_host.knowledge import html
from orkas_host.knowledge.passages import Position, passages_of
from orkas_host.knowledge.rules import readable_under
from orkas_host.knowledge.sources import SourceFiles, added_paths
from orkas_host.safety.key_files.detection import has_private_key, sets_secrets
from orkas_host.safety.permissions.policy import Policy
from orkas_host.safety.permissions.runs import USER, Run
from orkas_host.safety.sandbox.builder import SandboxBuilder
from orkas_host.safety.sandbox.protected import ProtectedPaths
from orkas_host.safety.sandbox.request import SandboxRequest
from orkas_host.safety.sandbox.spec import SandboxSpec
from orkas_host.safety.secret_detection import mask_known_tokens
from orkas_host.safety.vault.store import Vault
from orkas_host.search.embedding import SearchOptions
from orkas_host.search.index import Index, Passage, UnreadableError
from orkas_host.search.ranking import Weights
from orkas_host.tools.files.paths import MAX_BYTES
from orkas_host.tools.files.texts import as_read, text_of_document

T = TypeVar("T")

WEIGHTS = Weights(name=1.5, about=1.5, body=1, meaning=0.3)
"""A passage's name is its file's, and its `about` is its heading."""
MAX_MISSING = 3
_OTHER_SCRIPT = re.compile(r"([^\0-\x7f])(?!\1)([^\0-\x7f])(?!\2)[^\0-\x7f]{2}")


@dataclass(frozen=True)
class KnowledgeHit:
    path: str
    text: str
    position: Position

    def as_json(self) -> dict[str, object]:
        fields = {"path": self.path, **vars(self.position), "text": self.text}
        return {name: value for name, value in fields.items() if value or name != "columns"}


@dataclass(frozen=True)
class KnowledgeStats:
    passages: Mapping[str, int]
    problems: Mapping[str, str]
    left_out: Mapping[str, str]


class KnowledgeBase:
    """Searches and reads the added documents. It is safe to share between threads."""

    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self._index = Index(folders.search, "knowledge", WEIGHTS)
        self._watcher = FolderWatcher()
        self._files: SourceFiles | None = None
        self._lock = threading.Lock()

    def update(
        self, environment: Mapping[str, str], options: SearchOptions, *, retry: Collection[str] = ()
    ) -> KnowledgeStats:
        """Bring the index up to date, and try the unreadable files at or below `retry`'s paths again."""

        def contents(files: SourceFiles) -> KnowledgeStats:
            self._remask(files.versions, files, environment, options)
            self._index.embed(options)
            problems = files.problems | self._index.problems()
            return KnowledgeStats(self._index.sizes(), problems, files.left_out)

        def drop_unreadable() -> None:
            roots = set(retry)
            self._index.drop(
                [path for path in self._index.problems() if not roots.isdisjoint(path_and_parents(path))]
            )

        if retry:
            with self._lock:
                self._index.run_with_recovery(drop_unreadable)
        return self._with_fresh_index(environment, options, contents)

    def search(
        self,
        query: str,
        limit: int,
        environment: Mapping[str, str],
        options: SearchOptions,
        policy: Policy | None,
    ) -> list[KnowledgeHit]:
        keep = readable_under(policy)

        def search(files: SourceFiles) -> list[KnowledgeHit]:
            options.warnings.extend(_missing_root_warnings(files, keep))
            checked: set[str] = set()
            while True:
                hits = self._index.search(
                    query, limit, options, lambda path: path in files.versions and keep(path)
                )
                paths = {hit.source for hit in hits} - checked
                if not self._remask(paths, files, environment, options):
                    return [
                        KnowledgeHit(hit.source, hit.text, Position(**json.loads(hit.data))) for hit in hits
                    ]
                checked |= paths

        return self._with_fresh_index(environment, options, search)

    def text_of(self, path: str, environment: Mapping[str, str], options: SearchOptions) -> str:
        """Return a file's text from the index alone, so that nothing else can be reached."""

        def read(files: SourceFiles) -> str:
            self._remask([path], files, environment, options)
            if path in files.versions and (text := self._index.text_of(path)):
                return text
            reasons = files.left_out | files.problems | self._index.problems()
            reason = next((reasons[each] for each in path_and_parents(path) if each in reasons), None)
            waiting = "it is not indexed yet" if path in files.versions else "it was not added"
            raise OrkasError("not_in_knowledge", f"{path} is not in the knowledge base: {reason or waiting}.")

        return self._with_fresh_index(environment, options, read)

    def files_named(self, ending: str, environment: Mapping[str, str], policy: Policy) -> list[str]:
        """Return the files whose path ends in `ending`, a name with or without folders before it."""
        with self._lock:
            paths = [path for path in self._source_files(environment).versions if path.endswith(f"/{ending}")]
        return sorted(filter(readable_under(policy), paths))

    def compact(self) -> None:
        """Compact the index, so that no removed text is left in the file's free pages."""
        with self._lock:
            self._index.run_with_recovery(self._index.compact)

    def close(self) -> None:
        with self._lock:
            self._watcher.close()
            self._index.close()

    def _with_fresh_index(
        self, environment: Mapping[str, str], options: SearchOptions, work: Callable[[SourceFiles], T]
    ) -> T:
        def updated() -> T:
            self._sync(files, environment, options)
            return work(files)

        with self._lock, for_workspace(None):  # All workspaces share the index.
            Vault(self._folders, environment).learn_secrets()
            files = self._source_files(environment)
            return self._index.run_with_recovery(updated)

    def _source_files(self, environment: Mapping[str, str]) -> SourceFiles:
        roots = added_paths(self._folders)
        if self._watcher.changed() or not self._files or not self._files.has_same_roots(roots):
            self._files = None
            self._files = SourceFiles(roots, ProtectedPaths(self._folders, environment), self._watcher.watch)
        return self._files

    def _sync(self, files: SourceFiles, environment: Mapping[str, str], options: SearchOptions) -> None:
        load = partial(self._passages, files, environment, cache(partial(self._converter_spec, environment)))
        if left := self._index.sync(files.versions, load, options):
            options.warnings.append(f"{left:,} files are yet to be read. `orkas kb list` reads them all.")

    def _remask(
        self, paths: Iterable[str], files: SourceFiles, environment: Mapping[str, str], options: SearchOptions
    ) -> bool:
        """Read again the files that hold a secret which is newer than their passages. True if there are any.

        Masking what is shown would miss a secret that a page or a passage cuts in two.
        """
        if stale := [path for path in paths if _has_unmasked_secret(self._index.text_of(path))]:
            self._index.drop(stale)
            self._sync(files, environment, options)
        return bool(stale)

    def _passages(
        self,
        files: SourceFiles,
        environment: Mapping[str, str],
        build_spec: Callable[[], SandboxSpec],
        path: str,
    ) -> Iterator[Passage]:
        kind = os.path.splitext(path)[1].lower()
        try:
            data = _read(files, path, is_text=kind not in documents.READERS)
            if is_document := kind in documents.READERS:
                text = text_of_document(self._folders, build_spec(), environment, data, kind)
            else:
                text = _text_in(data)
            if kind in html.SUFFIXES:
                text = html.html_to_text(masked(text))
        except ValueError as error:
            raise UnreadableError("it is damaged") from error
        except (OrkasError, OSError) as error:
            cause = (
                describe_error(error) if is_disk_full(error) else getattr(error, "strerror", "") or str(error)
            )
            raise UnreadableError(cause.rstrip(".")) from error
        _check(path, text, is_document=is_document)
        text = as_read(mask_known_tokens(text)).replace("\r", "\n")
        return passages_of(path, text, is_document=is_document)

    def _converter_spec(self, environment: Mapping[str, str]) -> SandboxSpec:
        """Build the sandbox that converts documents. Its workspace is the host's own, and opens nothing."""
        run = Run(USER, ensure_private_folder(Path(self._folders.search)), environment)
        return SandboxBuilder(self._folders, run).build(SandboxRequest("documents"))


def _has_unmasked_secret(text: str) -> bool:
    return any(masked(part) != part for part in text.split(MASK))


def _missing_root_warnings(files: SourceFiles, keep: Callable[[str], bool]) -> Iterator[str]:
    missing = [root for root in files.roots if root in files.problems and keep(root)]
    yield from (f"{root} was not searched: {files.problems[root]}." for root in missing[:MAX_MISSING])
    if len(missing) > MAX_MISSING:
        yield f"Nor were {len(missing) - MAX_MISSING:,} more, which `orkas kb list` names."


def _read(files: SourceFiles, path: str, *, is_text: bool) -> bytes:
    if os.path.realpath(path) != path:
        raise UnreadableError("it has become a link")
    with files.path_rules.open(path) as file:
        head = file.read(8192) if is_text else b""
        if is_binary(head):
            raise UnreadableError("it is no PDF, docx, xlsx or pptx, and no text")
        if os.fstat(file.fileno()).st_size > MAX_BYTES:
            raise UnreadableError(f"it has over {MAX_BYTES >> 20} MiB")
        file.seek(0)
        return file.read(MAX_BYTES)


def _text_in(data: bytes) -> str:
    """Any bytes pass for Windows-1252, but no language that it serves has long runs of accented letters."""
    text, encoding = decode(data)
    if not encoding.startswith("utf") and _OTHER_SCRIPT.search(text):
        raise UnreadableError("it is not saved as UTF-8, UTF-16 or Windows-1252")
    return text.removeprefix("\ufeff")


def _check(path: str, text: str, *, is_document: bool) -> None:
    if has_private_key(text):
        raise UnreadableError("it holds a private key")
    if sets_secrets(path, text):
        raise UnreadableError("it sets secrets, as a .env file does")
    if is_document and documents.NO_TEXT in text and text.count(documents.NO_TEXT) == text.count("[Page "):
        raise UnreadableError("it has no text, and may be a scan")
