"""Find the paths that are guarded because a guarded file leads to them, by a link or a git setting."""

from __future__ import annotations

import os

from orkas_host.base.paths import is_within, path_and_parents, resolve_links
from orkas_host.safety.guard import agent_files, repos

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

_HOOKS = """
    applypatch-msg commit-msg post-applypatch post-checkout post-commit post-index-change post-merge
    post-rewrite pre-applypatch pre-auto-gc pre-commit pre-merge-commit pre-push pre-rebase prepare-commit-msg
    reference-transaction sendemail-validate
"""


class IndirectPaths:
    def __init__(self, roots: Sequence[str], home: str, hook_paths: Sequence[str]) -> None:
        """`hook_paths` are the values of `core.hooksPath` in the user's own config."""
        self.guarded: set[str] = set()
        self.folded: set[str] = set()
        """These are the guarded paths without their case, which the usual Mac disk ignores."""
        self.pinned: set[str] = set()
        """These folders, also without their case, must stay, since a guarded path leads through them."""
        self._roots = roots
        self._home = home
        self._hook_paths = hook_paths
        self.scanned: set[str] = set()

    def clear(self) -> None:
        for paths in (self.guarded, self.folded, self.pinned, self.scanned):
            paths.clear()

    def scan(self, folder: str) -> None:
        """Add what the guarded files in `folder` lead to."""
        if repos.has_entry(folder, ".git"):
            self._scan_checkout(folder)
        for name in (*agent_files.FILES, *agent_files.FOLDERS):
            if os.access(path := f"{folder}/{name}", os.F_OK, follow_symlinks=False):
                inner = [f"{path}/{child}" for child in agent_files.FOLDERS.get(name, ())]
                self.add(_through_links(inner or [path]))

    def _scan_checkout(self, checkout: str) -> None:
        folders = repos.git_folders(checkout)
        configs = [f"{folder}/{name}" for folder in folders for name in repos.CONFIGS]
        included, hook_paths = repos.includes_and_hooks(configs, self._home)
        hooks = [path for each in (*hook_paths, *self._hook_paths) for path in self._hooks_in(checkout, each)]
        self.add([*included, *hooks, *_through_links([*configs, f"{folders[-1]}/hooks"])])

    def _hooks_in(self, checkout: str, hook_path: str) -> list[str]:
        folder = os.path.join(checkout, hook_path).removesuffix("/_")  # Husky's stubs run what is beside `_`.
        if self._is_project(resolve_links(folder)[0]):
            return [f"{folder}/{name}" for name in _HOOKS.split()]
        return [folder]

    def add(self, paths: Iterable[str]) -> None:
        queue = list(paths)
        for path in queue:
            real, links = resolve_links(path)
            is_new = real not in self.guarded and not self._is_project(real)
            for guarded in (*links, real) if is_new else links:
                self.guarded.add(guarded)
                self.folded.add(guarded.casefold())
                self.pinned.update(path_and_parents(os.path.dirname(guarded).casefold()))
            if is_new:
                queue += _links_in(real)

    def _is_project(self, folder: str) -> bool:
        """Return whether it holds a root or is a checkout. To guard all of one would forbid work in it."""
        return any(is_within(root, folder) for root in self._roots) or os.path.lexists(f"{folder}/.git")


def _through_links(paths: Iterable[str]) -> Iterator[str]:
    """Yield each path that a link leads elsewhere, and the links inside the other paths."""
    for path in paths:
        if os.path.islink(path) or os.path.islink(os.path.dirname(path)):
            yield path
        else:
            yield from _links_in(path)


def _links_in(folder: str) -> list[str]:
    return [entry.path for entry in repos.list_entries(folder) if entry.is_symlink()]
