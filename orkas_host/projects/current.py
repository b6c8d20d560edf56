"""Give the project that a workspace lies in. It is loaded again only after one of its files has changed."""

import os
import re
import threading
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from orkas_host.base.folders import Folders
from orkas_host.base.project_root import MANIFEST, find_root, has_skills, nested_folders
from orkas_host.packages.library import NO_PROJECT, Library, ProjectSkills

if TYPE_CHECKING:
    from orkas_host.projects.project import Project

MAX_WATCHED = 16


def project_at(folders: Folders, workspace: Path | None) -> "Project | None":
    root = find_root(str(workspace)) if workspace else None
    nested = nested_folders(root, str(workspace)) if root else ()
    if root and (nested or os.path.lexists(f"{root}/{MANIFEST}") or has_skills(root)):
        return _watched(folders, root, nested).current()
    return None


def trusted_project_at(folders: Folders, workspace: Path | None) -> "Project | None":
    """Every call asks for this, so one who has agreed to no project is spared the search."""
    return project_at(folders, workspace) if os.path.exists(folders.projects) else None


def project_of(folders: Folders, owner: str, workspace: Path | None) -> "Project | None":
    """Return the project whose id ends the name `owner`, or else the workspace's."""
    here, found = trusted_project_at(folders, workspace), re.search(r"[-@]([0-9a-f]{8})$", owner)
    if not found or (here and here.id == found[1]):
        return here
    from orkas_host.safety.permissions.project_trust import all_trust

    roots = (root for trust in all_trust(folders) if trust.id == found[1] for root in trust.roots)
    return next(filter(None, (project_at(folders, Path(root)) for root in roots)), here)


def project_skills(folders: Folders, workspace: Path) -> ProjectSkills:
    return project.skills if (project := trusted_project_at(folders, workspace)) else NO_PROJECT


def library_at(folders: Folders, environment: Mapping[str, str], workspace: Path | None = None) -> Library:
    """Return the skills as they are seen in a workspace, which by default is the current folder."""
    return Library(folders, environment, project_skills(folders, workspace or current_folder()))


def current_folder() -> Path:
    """A shell may stand in a folder that has been deleted, which is then no project."""
    try:
        return Path.cwd()
    except FileNotFoundError:
        return Path("/")


def waiting_notice(folders: Folders, workspace: Path) -> str:
    return project.notice if (project := project_at(folders, workspace)) else ""


def advice_on(code: str, folders: Folders, workspace: Path) -> str:
    """A name may be unknown because its part of the project waits for the user."""
    is_unknown = code in ("unknown_command", "unknown_connector", "unknown_package", "unknown_skill")
    return waiting_notice(folders, workspace) if is_unknown else ""


class _WatchedProject:
    def __init__(self, folders: Folders, root: str, nested: tuple[str, ...]) -> None:
        from orkas_host.base.folder_watcher import FolderWatcher  # Most commands run in no project.

        self._folders = folders
        self._root = Path(root)
        self._nested = nested
        self._watcher = FolderWatcher()
        self._lock = threading.Lock()
        self._project: Project | None = None

    def current(self) -> "Project":
        from orkas_host.projects.loading import load_project

        with self._lock:
            if self._watcher.changed() or self._project is None:
                last, self._project = self._project, None
                loaded = load_project(self._folders, self._root, self._nested, self._watcher.watch)
                self._project = last if last and last == loaded else loaded  # Caches go by its identity.
            return self._project


@lru_cache(maxsize=MAX_WATCHED)
def _watched(folders: Folders, root: str, nested: tuple[str, ...]) -> _WatchedProject:
    return _WatchedProject(folders, root, nested)
