"""The files in a writable folder that git and agents run, unasked and unconfined."""

import filecmp
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from orkas_host.safety.sandbox import repos
from orkas_host.safety.sandbox.paths import Access, Sandbox, follow, follower, is_within

POINTERS = (".git", "commondir")
"""Files that say where a repo's own folder is."""
CONFIGS = ("config", "config.worktree")

_OF_AGENTS = """
    .claude/hooks .claude/settings.json .claude/settings.local.json .codex/config.toml .codex/hooks.json
    .cursor/hooks.json .cursor/mcp.json .gemini/settings.json .mcp.json .opencode/plugin .opencode/plugins
    .vscode/mcp.json .vscode/tasks.json opencode.json opencode.jsonc
"""
_OF_GIT = ("commondir", *CONFIGS, "hooks")
_HOOKS = """
    applypatch-msg commit-msg post-applypatch post-checkout post-commit post-index-change post-merge
    post-rewrite pre-applypatch pre-auto-gc pre-commit pre-merge-commit pre-push pre-rebase prepare-commit-msg
    reference-transaction sendemail-validate
"""


def agents_files_unlike(copy: str, original: str) -> list[str]:
    """Those of a project that an agent would run, and that `original` does not have just so."""
    return [
        name
        for name in _OF_AGENTS.split()
        if os.path.lexists(f"{copy}/{name}") and not _is_part_of(f"{copy}/{name}", f"{original}/{name}")
    ]


def _is_part_of(path: str, original: str) -> bool:
    """What a link leads to could be changed afterwards."""
    if os.path.realpath(path) != path:
        return False
    if os.path.isdir(path):
        return all(_is_part_of(f"{path}/{name}", f"{original}/{name}") for name in os.listdir(path))
    return os.path.isfile(original) and filecmp.cmp(path, original, shallow=False)


class Guarded:
    """What there is to guard in `root` and the repos directly in it, before a script has had its way."""

    def __init__(self, root: str, sandbox: Sandbox, home: str) -> None:
        self._root = root
        listed = self._checkouts()
        checkouts = {*listed, repos.checkout_of(root) or root}
        self._git_folders = {folder for checkout in checkouts for folder in repos.git_folders(checkout)}
        if os.path.isfile(f"{root}/HEAD") and os.path.isdir(f"{root}/objects"):
            self._git_folders.add(root)
        checkouts.update(*map(repos.submodule_checkouts, self._git_folders))
        named = (path for checkout in checkouts for path in self._named_by_git(checkout, home))
        found = self._with_links([*self._names_in(listed), *named])
        self.paths = {path for path in found if sandbox.by_rules(path) == Access.WRITE}
        """Real paths, and the links on the way to them, as far as a script could write them."""

    def git_folders(self) -> set[str]:
        """Now. No file that a script has written has a say in this, nor in `by_name`."""
        return self._git_folders_with(self._checkouts())

    def by_name(self) -> list[str]:
        return self._names_in(self._checkouts())

    def _git_folders_with(self, checkouts: list[str]) -> set[str]:
        tops = {*self._git_folders, *(f"{checkout}/.git" for checkout in checkouts)}
        return {folder for top in filter(os.path.isdir, tops) for folder in repos.with_inner_ones(top)}

    def _names_in(self, checkouts: list[str]) -> list[str]:
        root = self._root
        # The folder above counts if `root` is such as `.claude` itself.
        projects = [root, os.path.dirname(root)] if os.path.basename(root).startswith(".") else [root]
        paths = [f"{project}/{name}" for project in projects for name in _OF_AGENTS.split()]
        # With a HEAD, git takes the folder itself for a repo.
        files = (f"{checkout}/{name}" for checkout in checkouts for name in ("HEAD", ".git"))
        paths += [file for file in files if os.path.isfile(file) or os.path.islink(file)]
        git_folders = self._git_folders_with(checkouts)
        return [*paths, *(f"{folder}/{name}" for folder in git_folders for name in _OF_GIT)]

    def _checkouts(self) -> list[str]:
        return [
            self._root,
            *(each for each in repos.subfolders(self._root) if os.path.lexists(f"{each}/.git")),
        ]

    def _named_by_git(self, checkout: str, home: str) -> Iterator[str]:
        if not os.path.lexists(f"{checkout}/.git"):
            return
        configs = [f"{folder}/{name}" for folder in repos.git_folders(checkout) for name in CONFIGS]
        users = [f"{home}/.gitconfig", f"{home}/.config/git/config"]
        included, hook_folders = repos.named_in_configs(checkout, [*configs, *users], home)
        yield from included
        for folder in hook_folders:
            folder = folder.removesuffix("/_")  # Husky's stubs in there run the scripts beside it.
            is_shared = self._is_a_project(follow(folder)[0])
            yield from [f"{folder}/{name}" for name in _HOOKS.split()] if is_shared else [folder]

    def _with_links(self, paths: Iterable[str]) -> set[str]:
        found: set[str] = set()
        queue, look = list(paths), follower()
        for path in queue:
            real, links = look(path)
            found.update(links)
            if real in found:
                continue
            if not os.path.isdir(real):
                found.add(real)
            elif not (path.endswith("/.git") or (links and self._is_a_project(real))):
                found.add(real)
                with suppress(OSError):
                    queue += [entry.path for entry in os.scandir(real) if entry.is_symlink()]
        return found

    def _is_a_project(self, folder: str) -> bool:
        """Then to guard it whole would be to forbid all work."""
        return is_within(self._root, folder) or os.path.lexists(f"{folder}/.git")
