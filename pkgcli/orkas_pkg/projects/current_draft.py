"""Read the project that a command is typed in."""

from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.project_root import MANIFEST, find_root, is_home
from orkas_host.projects.lock import FORMAT
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.projects.draft import Draft


def current_root() -> Path:
    """Return the project's top, which outside a repo is the current folder."""
    root = Path(find_root(str(Path.cwd())) or Path.cwd())
    if is_home(str(root)) and not (root / MANIFEST).exists():
        raise OrkasError(
            "no_project", "Your home folder is no project. For everywhere, use `orkas pkg install`."
        )
    return root


def current_draft(context: ChangeContext) -> Draft:
    """Return the project's files, with the entries of other tools' files if it is not set up yet."""
    draft = Draft.read(current_root())
    if draft.data is not None and draft.lock.format == FORMAT:
        return draft
    from orkas_pkg.projects.takeover import take_over  # Slow to import.

    return take_over(context, draft)
