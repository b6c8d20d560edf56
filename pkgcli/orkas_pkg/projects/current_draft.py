"""Read the project that a command is typed in."""

from dataclasses import replace
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.project_root import MANIFEST, find_root, is_home, nested_folders
from orkas_host.projects.loading import load_project
from orkas_host.projects.lock import FORMAT
from orkas_host.projects.project import Project
from orkas_host.safety.guard.repos import find_checkout
from orkas_host.safety.permissions.project_trust import read_trust
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.projects.draft import ProjectDraft


def current_root(*, to_change: bool = False) -> Path:
    """Return the project's top, which outside a repo is the current folder.

    Agents in a repo that has nothing of its own get the project around it. A change is for that repo.
    """
    root, top = Path(find_root(str(Path.cwd())) or Path.cwd()), Path(find_checkout(str(Path.cwd())) or "/")
    root = top if to_change and top.is_relative_to(root) and (top / ".git").is_dir() else root
    if is_home(str(root)) and not (root / MANIFEST).exists():
        raise OrkasError(
            "no_project", "Your home folder is no project. For everywhere, use `orkas pkg install`."
        )
    return root


def current_project(folders: Folders) -> Project:
    return load_project(folders, root := current_root(), nested_for(folders, root))


def nested_for(folders: Folders, root: Path) -> tuple[str, ...]:
    """Return the subfolders with skills that lead to the current one, and those of earlier installs."""
    trust = read_trust(folders, str(root))
    earlier = trust.nested_in(str(root)) if trust else ()
    return tuple(dict.fromkeys((*nested_folders(str(root), str(Path.cwd())), *earlier)))


def current_draft(context: ChangeContext) -> ProjectDraft:
    """Return the project's files, with the entries of other tools' files if it is not set up yet."""
    root = current_root(to_change=True)
    draft = replace(ProjectDraft.read(root), nested=nested_for(context.folders, root))
    if draft.data is not None and draft.lock.format == FORMAT:
        return draft
    from orkas_pkg.projects.takeover.files import take_over  # Slow to import.

    return take_over(context, draft)
