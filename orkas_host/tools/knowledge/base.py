"""The index of what was added. Each use first brings it up to date."""

import json
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from orkas_host.base import documents
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders, private
from orkas_host.safety.cells import Cells
from orkas_host.safety.confinement.cell import Cell
from orkas_host.safety.policy import Policy
from orkas_host.safety.runs import USER, Run
from orkas_host.safety.sandbox.protected import Protected
from orkas_host.safety.sandbox.reach import OwnFiles
from orkas_host.safety.spotting import PRIVATE_KEY, without_known_tokens
from orkas_host.safety.vault.store import Vault
from orkas_host.tools.files.places import MAX_BYTES
from orkas_host.tools.files.texts import as_read, text_of_document
from orkas_host.tools.knowledge.passages import Position, passages_of
from orkas_host.tools.knowledge.rules import readable_under
from orkas_host.tools.knowledge.sources import Survey, added
from orkas_skills.retrieval.embedding import Means
from orkas_skills.retrieval.index import Index, Passage, UnreadableError
from orkas_skills.watcher import Watcher

T = TypeVar("T")

WEIGHTS = "1.5, 1.5, 1"
"""The file's name, the heading, the text."""


@dataclass(frozen=True)
class Found:
    path: str
    text: str
    position: Position


@dataclass(frozen=True)
class Contents:
    passages: Mapping[str, int]
    """By file."""
    problems: Mapping[str, str]
    left_out: Mapping[str, str]


class KnowledgeBase:
    """Safe to share between threads."""

    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self._index = Index(folders.search, "knowledge", WEIGHTS)
        self._watcher = Watcher()
        self._survey: Survey | None = None
        self._lock = threading.Lock()

    def update(self, environment: Mapping[str, str], means: Means, *, retry: bool = False) -> Contents:
        def contents(survey: Survey) -> Contents:
            self._index.embed(means)
            return Contents(self._index.sizes(), survey.problems | self._index.problems(), survey.left_out)

        if retry:
            with self._lock:
                self._index.attempt(lambda: self._index.drop([*self._index.problems()]))
        return self._once_updated(environment, means, contents)

    def search(
        self, query: str, limit: int, environment: Mapping[str, str], means: Means, policy: Policy | None
    ) -> list[Found]:
        keep = readable_under(policy)

        def search(survey: Survey) -> list[Found]:
            hits = self._index.search(
                query, limit, means, lambda path: path in survey.versions and keep(path)
            )
            return [Found(hit.source, hit.text, Position(**json.loads(hit.data))) for hit in hits]

        return self._once_updated(environment, means, search)

    def text_of(self, path: str, environment: Mapping[str, str], means: Means) -> str:
        """As it is in the index, so that nothing else can be reached."""

        def read(survey: Survey) -> str:
            if path in survey.versions and (text := self._index.text_of(path)):
                return text
            reason = (survey.left_out | survey.problems | self._index.problems()).get(path)
            waiting = "it is not indexed yet" if path in survey.versions else "it was not added"
            raise OrkasError("not_in_knowledge", f"{path} is not in the knowledge base: {reason or waiting}.")

        return self._once_updated(environment, means, read)

    def forget(self) -> None:
        """So that no removed text is left in the file's free pages."""
        with self._lock:
            self._index.attempt(self._index.compact)

    def close(self) -> None:
        with self._lock:
            self._watcher.close()
            self._index.close()

    def _once_updated(self, environment: Mapping[str, str], means: Means, work: Callable[[Survey], T]) -> T:
        def updated() -> T:
            load = partial(self._passages, survey, environment, cache(partial(self._cell, environment)))
            if left := self._index.sync(survey.versions, load, means):
                means.warnings.append(f"{left:,} files are yet to be read. `orkas kb list` reads them all.")
            return work(survey)

        with self._lock:
            roots = added(self._folders)
            if self._watcher.changed() or not self._survey or self._survey.roots != roots:
                self._survey = None
                self._survey = Survey(roots, Protected(self._folders, environment), self._watcher.watch)
            survey = self._survey
            return self._index.attempt(updated)

    def _passages(
        self, survey: Survey, environment: Mapping[str, str], cell: Callable[[], Cell], path: str
    ) -> Iterator[Passage]:
        Vault(self._folders, environment).learn_secrets()
        kind = os.path.splitext(path)[1].lower()
        try:
            data = _read(survey, path, is_text=kind not in documents.READERS)
            if is_document := kind in documents.READERS:
                text = text_of_document(self._folders, cell(), environment, data, kind)
            else:
                text = data.decode("utf-8-sig")
        except UnicodeError as error:
            raise UnreadableError("it is not saved as UTF-8") from error
        except (OrkasError, OSError) as error:
            raise UnreadableError(getattr(error, "strerror", "") or str(error).rstrip(".")) from error
        _check(text, is_document=is_document)
        return passages_of(
            path, as_read(without_known_tokens(text)).replace("\r", "\n"), is_document=is_document
        )

    def _cell(self, environment: Mapping[str, str]) -> Cell:
        """Its workspace is the host's own, and so opens nothing."""
        run = Run(USER, private(Path(self._folders.search)), environment)
        return Cells(self._folders, run).fit_out("documents", OwnFiles(), [], network=False).cell


def _read(survey: Survey, path: str, *, is_text: bool) -> bytes:
    if os.path.realpath(path) != path:
        raise UnreadableError("it has become a link")
    with survey.sandbox.open(path) as file:
        if is_text and b"\0" in file.read(8192):
            raise UnreadableError("it is no PDF, docx, xlsx or pptx, and no text in UTF-8")
        if os.fstat(file.fileno()).st_size > MAX_BYTES:
            raise UnreadableError(f"it has over {MAX_BYTES >> 20} MiB")
        file.seek(0)
        return file.read(MAX_BYTES)


def _check(text: str, *, is_document: bool) -> None:
    if PRIVATE_KEY.search(text):
        raise UnreadableError("it holds a private key")
    if is_document and documents.NO_TEXT in text and text.count(documents.NO_TEXT) == text.count("[Page "):
        raise UnreadableError("it has no text, and may be a scan")
