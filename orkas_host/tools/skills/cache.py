"""Cache skills in a long-lived process, and load them again only after a change."""

import threading
import weakref
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Generic

from orkas_host.base.folder_watcher import FolderWatcher
from orkas_host.base.folders import Folders
from orkas_host.packages.library import NO_PROJECT, Library, ProjectSkills
from orkas_host.projects.current import trusted_project_at
from orkas_host.search.embedding import SearchOptions
from orkas_host.search.skills import SkillIndex
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Skill, T
from orkas_skills.tiers import Watch

MAX_CACHES = 32
"""Each takes one of the 128 inotify instances that Linux gives a user."""


class SkillCache(Generic[T]):
    """Threads may share a cache."""

    def __init__(self, load: Callable[[Watch], SkillSet[T]], index: SkillIndex[T]) -> None:
        self._load = load
        self._index = index
        self._watcher = FolderWatcher()
        self._skills: SkillSet[T] | None = None
        self._load_lock = threading.Lock()
        self._search_lock = threading.Lock()
        weakref.finalize(self, index.close)  # A call may still be using a cache that has been replaced.

    def current(self) -> SkillSet[T]:
        with self._load_lock:
            changed, skills = self._watcher.take_changed(), self._skills
            self._skills = None  # If loading fails, the next call must not serve the old ones.
            if changed and skills:
                skills = skills.updated(changed, self._watcher.watch)
            if skills is None:
                self._watcher.stop_polling()
                skills = self._load(self._watcher.watch)
            self._skills = skills
            return skills

    def search(self, query: str, limit: int, options: SearchOptions) -> list[Skill[T]]:
        with self._search_lock:
            return self._index.search(self.current(), query, limit, options)

    def close(self) -> None:
        with self._search_lock, self._load_lock:
            self._watcher.close()
            self._index.close()


class SkillCaches:
    """This holds a cache for each audience, and for each project in which that has skills of its own."""

    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self._caches: dict[Hashable, tuple[ProjectSkills, SkillCache[Any]]] = {}
        self._lock = threading.Lock()

    def cache_for(
        self,
        audience: str,
        environment: Mapping[str, str],
        workspace: Path,
        load: Callable[[Library, Watch], SkillSet[T]],
        variant: Hashable = None,
    ) -> SkillCache[T]:
        """`variant` tells apart callers of one audience whose `load` would find other skills."""
        project = trusted_project_at(self._folders, workspace)
        given = project.skills if project and any(project.skills) else NO_PROJECT
        key = (audience, variant, (project.root, project.nested) if project and any(given) else None)
        with self._lock:
            known = self._caches.pop(key, None)
            if known is None or known[0] is not given:
                library = Library(self._folders, environment, given)
                index = SkillIndex[T](self._folders.search, library.index_name(audience))
                known = given, SkillCache(partial(load, library), index)
            self._caches[key] = known
            if len(self._caches) > MAX_CACHES:
                del self._caches[next(iter(self._caches))]
            return known[1]

    def close(self) -> None:
        for _, cache in self._caches.values():
            cache.close()
