"""Cache skills in a long-lived process, and load them again only after a change."""

import threading
from collections.abc import Callable
from typing import Generic

from orkas_host.base.folder_watcher import FolderWatcher
from orkas_host.search.embedding import SearchOptions
from orkas_host.search.skills import SkillIndex
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Skill, T
from orkas_skills.tiers import Watch


class SkillCache(Generic[T]):
    """Threads may share a cache."""

    def __init__(self, load: Callable[[Watch], SkillSet[T]], index: SkillIndex[T]) -> None:
        self._load = load
        self._index = index
        self._watcher = FolderWatcher()
        self._skills: SkillSet[T] | None = None
        self._load_lock = threading.Lock()
        self._search_lock = threading.Lock()

    def current(self) -> SkillSet[T]:
        with self._load_lock:
            if self._watcher.changed() or self._skills is None:
                self._skills = None  # If loading fails, the next call must not serve the old ones.
                self._skills = self._load(self._watcher.watch)
            return self._skills

    def search(self, query: str, limit: int, options: SearchOptions) -> list[Skill[T]]:
        with self._search_lock:
            return self._index.search(self.current(), query, limit, options)

    def close(self) -> None:
        with self._search_lock, self._load_lock:
            self._watcher.close()
            self._index.close()
