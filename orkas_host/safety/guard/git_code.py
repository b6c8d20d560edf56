"""These rules guard the files that make git run code: configs, hooks, and the pointers to them."""

from __future__ import annotations

import os

from orkas_host.base.paths import is_within, resolve_links
from orkas_host.safety.guard import repos
from orkas_host.safety.guard.rule import (
    CHMOD,
    CREATE,
    FILE_CHANGES,
    FOLDER_CHANGES,
    MAKE_FOLDER,
    REMOVE,
    REMOVE_FOLDER,
    REPLACE,
    RUNS_UNCONFINED,
    WRITE,
    WriteRule,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

NAMES = frozenset({*repos.CONFIGS, "commondir", "hooks"})

REBASE_TODO = ["rebase-merge", "git-rebase-todo"]

_FOREIGN_REPO = "it may lead only to a worktree of the workspace's repo, or to a submodule of one around it"


def rule_for(path: str, names: list[str], *, is_own: bool, is_removable: bool) -> WriteRule:
    """Return the rule for `path`. `names` lead to it from a git folder, and start with one of `NAMES`."""
    removal = {REMOVE, REMOVE_FOLDER} if is_removable else set()
    if names == ["hooks"]:
        return WriteRule(path, RUNS_UNCONFINED, {MAKE_FOLDER, CHMOD, *removal})
    if names[0] == "hooks":
        is_sample = len(names) == 2 and ".sample" in names[1]
        return WriteRule(path, RUNS_UNCONFINED, FILE_CHANGES if is_sample and is_own else removal)
    return _ConfigRule(path, is_own, removal)


def check_new_git_folder(folder: str) -> list[tuple[WriteRule, bytes]]:
    """Refuse a `HEAD` that would activate planted files beside it. Return the configs to store anew."""
    hooks = repos.list_entries(f"{folder}/hooks")
    planted = [entry.path for entry in hooks if not entry.name.endswith(".sample")]
    if repos.has_entry(folder, "hooks") and not _is_readable_folder(f"{folder}/hooks"):
        planted.append(f"{folder}/hooks")
    others = ("commondir", "modules", "worktrees")
    planted += [f"{folder}/{name}" for name in others if repos.has_entry(folder, name)]
    configs = [f"{folder}/{name}" for name in repos.CONFIGS if repos.has_entry(folder, name)]
    planted += [config for config in configs if os.path.islink(config) or not os.path.isfile(config)]
    if planted:
        raise WriteRule(f"{folder}/HEAD", f"with it, git would obey {planted[0]} unconfined").refusal()
    return [(_ConfigRule(config, True, set()), _read_config(config)) for config in configs]


def _is_readable_folder(path: str) -> bool:
    return not os.path.islink(path) and os.path.isdir(path) and os.access(path, os.R_OK)


def _read_config(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(repos.MAX_BYTES + 1)


class _ConfigRule(WriteRule):
    def __init__(self, path: str, is_own: bool, removal: set[str]) -> None:
        super().__init__(path, RUNS_UNCONFINED, {CHMOD, *removal}, {CREATE, REPLACE})
        self._is_own = is_own

    def review(self, content: bytes, change: str) -> bytes:
        from orkas_host.safety.guard.git_config import is_harmless_change

        before = None if self._is_own else repos.read_text(self.path)
        if len(content) > repos.MAX_BYTES or not is_harmless_change(self.path, before, os.fsdecode(content)):
            raise self.refusal()
        return content


class RebaseTodoRule(WriteRule):
    """This rule refuses new `exec` lines, which the user's `git rebase --continue` would run."""

    def __init__(self, path: str) -> None:
        super().__init__(path, RUNS_UNCONFINED, {CHMOD, REMOVE}, {CREATE, REPLACE, WRITE})

    def review(self, content: bytes, change: str) -> bytes:
        added = set(os.fsdecode(content).split("\n")) - set(repos.read_text(self.path).split("\n"))
        if any(line.split()[:1] in (["exec"], ["x"]) for line in added):
            raise self.refusal()
        return content


class CommonDirRule(WriteRule):
    """This rule guards a worktree's `commondir`, which says whose config and hooks it has."""

    def __init__(self, path: str, is_new_worktree: bool) -> None:
        super().__init__(path, RUNS_UNCONFINED, {REMOVE}, {CREATE} if is_new_worktree else set())

    def review(self, content: bytes, change: str) -> bytes:
        is_in_worktrees = os.path.dirname(os.path.dirname(self.path)).endswith("/worktrees")
        if content.strip() != b"../.." or not is_in_worktrees:
            raise self.refusal()
        return content


class GitFileRule(WriteRule):
    """This rule guards a `.git` file, which may point only where no link can be swapped in."""

    def __init__(self, path: str, roots: Sequence[str]) -> None:
        allowed = {*FOLDER_CHANGES} if os.path.dirname(path) in roots else {REMOVE, *FOLDER_CHANGES}
        super().__init__(path, RUNS_UNCONFINED, allowed, {CREATE, REPLACE, WRITE})
        self._roots = roots

    def review(self, content: bytes, change: str) -> bytes:
        checkout, text = os.path.dirname(self.path), os.fsdecode(content)
        target = repos.resolve_pointer(self.path, text)
        if not text.startswith("gitdir: ") or "/refs/" in target:
            raise self.refusal()
        if os.path.lexists(self.path) and target != repos.resolve_pointer(
            self.path, repos.read_text(self.path)
        ):
            raise self.refusal()
        if os.path.dirname(target) in self._worktree_folders():
            return os.fsencode(f"gitdir: {target}\n")
        top, _, inner = target.partition("/.git/")
        if is_within(checkout, top) and inner.startswith(("modules/", "worktrees/")):
            return os.fsencode(f"gitdir: {os.path.relpath(target, checkout)}\n")
        raise WriteRule(self.path, _FOREIGN_REPO).refusal()

    def _worktree_folders(self) -> list[str]:
        checkouts = filter(None, map(repos.find_checkout, self._roots))
        folders = [
            *(resolve_links(repos.git_folders(checkout)[-1])[0] for checkout in checkouts),
            *self._roots,
        ]
        return [f"{folder}/worktrees" for folder in folders if repos.is_git_folder(folder)]
