"""Changing, listing and searching the knowledge base. Agents can only search it."""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.paths import is_within, path_and_parents, real_path
from orkas_host.engine.tools import Call
from orkas_host.knowledge import sources
from orkas_host.knowledge.index import KnowledgeBase, KnowledgeHit, KnowledgeStats
from orkas_host.knowledge.sources import OFFICE_LOCK, SourceFiles
from orkas_host.safety.permissions.callers import caller, require_user
from orkas_host.safety.permissions.policy import Policy
from orkas_host.safety.permissions.runs import USER, Run
from orkas_host.safety.sandbox.protected import ProtectedPaths
from orkas_host.search.embedding import SearchOptions
from orkas_host.tools.signatures import ALL_SIGNATURES, SEARCH_KNOWLEDGE


def add(
    folders: Folders, paths: Iterable[Path], options: SearchOptions
) -> tuple[list[str], KnowledgeStats, set[str]]:
    """Return the real paths, the index's contents, and the new files that were dropped as unreadable."""
    require_user(folders, "add to the knowledge base")
    reals = [*dict.fromkeys(real_path(path.expanduser()) for path in paths)]
    if not (reals := [real for real in reals if not os.path.basename(real).startswith(OFFICE_LOCK)]):
        raise OrkasError("bad_path", "Nothing was added, since that is the lock file of an open document.")
    protected = ProtectedPaths(folders, os.environ)
    for real in reals:
        if reason := protected.why_not_grantable(real) if os.path.exists(real) else f"{real} does not exist":
            raise OrkasError("bad_path", f"Nothing was added, since {reason}.")
    with sources.changing_added_paths(folders) as added:
        new = set(reals).difference(added)
        added += reals
        SourceFiles(added, protected, lambda _folder: None)  # This raises if there are too many files.
    with closing(KnowledgeBase(folders)) as knowledge:
        contents = knowledge.update(os.environ, options, retry=reals)
    unread = {*contents.problems, *contents.left_out}
    if refused := {real for real in new & unread if not os.path.isdir(real)}:
        with sources.changing_added_paths(folders) as added:
            added[:] = [path for path in added if path not in refused]
    return reals, contents, refused


def list_sources(folders: Folders, options: SearchOptions) -> tuple[Sequence[str], KnowledgeStats]:
    """Bring the index up to date, and return the added paths with its contents."""
    require_user(folders, "list the knowledge base")
    with closing(KnowledgeBase(folders)) as knowledge:
        return sources.added_paths(folders), knowledge.update(os.environ, options)


def remove(
    folders: Folders, paths: Iterable[str], options: SearchOptions
) -> tuple[list[str], KnowledgeStats]:
    """Return the paths as they were added, and what the index still contains."""
    require_user(folders, "remove from the knowledge base")
    with sources.changing_added_paths(folders) as added:
        roots = set(added)
        removed = [*dict.fromkeys(_as_added(roots, os.path.expanduser(path)) for path in paths)]
        added[:] = roots.difference(removed)
    with closing(KnowledgeBase(folders)) as knowledge:
        contents = knowledge.update(os.environ, options)
        knowledge.compact()
    return removed, contents


def search(folders: Folders, query: str, limit: int, options: SearchOptions) -> Sequence[KnowledgeHit]:
    """Return the best passages. An agent that searches from its shell is held to its rules for the tool."""
    policy = None
    if (agent := caller(folders)) != USER:
        policy = Policy(folders, Run(agent, Path(os.sep), {}), ALL_SIGNATURES)
        ruling = policy.decide(Call("", SEARCH_KNOWLEDGE.name, {"query": query}))
        if not getattr(ruling, "allowed", False):
            reason = getattr(ruling, "reason", "This needs approval. Call search_knowledge.")
            raise OrkasError("refused", reason)
    with closing(KnowledgeBase(folders)) as knowledge:
        return knowledge.search(query, limit, os.environ, options, policy)


def _as_added(added: Collection[str], path: str) -> str:
    """Return `path` as it is spelled among the added paths, or say why it is not one of them."""
    for spelling in (os.path.abspath(path), real := real_path(path)):
        if spelling in added:
            return spelling
    hint = "See `orkas kb list`."
    if root := next((path for path in path_and_parents(real) if path in added), None):
        hint = (
            f"It is inside {root}, which was. To leave it out, add the line "
            f"/{os.path.relpath(real, root)} to {os.path.join(root, '.gitignore')}."
        )
    elif inner := min((path for path in added if is_within(path, real)), default=None):
        hint = f"Name what was added inside it, such as {inner}. {hint}"
    raise OrkasError("not_added", f"{path} was not added, so nothing was removed. {hint}")
