"""Skills for a long-lived process: loaded once, and again only after a change."""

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
    """Safe to share between threads."""

    def __init__(self, load: Callable[[Watch], SkillSet[T]], index: SkillIndex[T]) -> None:
        self._load = load
        self._index = index
        self._watcher = FolderWatcher()
        self._skills: SkillSet[T] | None = None
        self._loading = threading.Lock()
        self._searching = threading.Lock()

    def current(self) -> SkillSet[T]:
        with self._loading:
            if self._watcher.changed() or self._skills is None:
                self._skills = None  # If loading fails, the next call must not serve the old ones.
                self._skills = self._load(self._watcher.watch)
            return self._skills

    def search(self, query: str, limit: int, means: SearchOptions) -> list[Skill[T]]:
        with self._searching:
            return self._index.search(self.current(), query, limit, means)

    def close(self) -> None:
        with self._searching, self._loading:
            self._watcher.close()
            self._index.close()
