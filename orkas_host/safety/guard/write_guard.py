"""Decide whether a child may make a change, by the real path and at the moment of the change."""

from __future__ import annotations

import errno
import os
import time

from orkas_host.base.paths import is_within, path_and_parents
from orkas_host.safety.guard import agent_files, git_code, history, new_skills, repos
from orkas_host.safety.guard.indirect import IndirectPaths
from orkas_host.safety.guard.ownership import DEPENDENCY_FOLDERS, Ownership, is_dependency
from orkas_host.safety.guard.rule import (
    CHMOD,
    FILE_CHANGES,
    FOLDER_CHANGES,
    IS_HISTORY,
    MOVE_IN,
    MOVE_OUT,
    REMOVE,
    RUNS_UNCONFINED,
    RefusedError,
    WriteRule,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

RESCAN_SECONDS = 1

_GIT_NAMES = git_code.NAMES | history.NAMES | {"modules", "rebase-merge", "worktrees"}
_REMOVAL = frozenset({REMOVE, MOVE_OUT, *FOLDER_CHANGES})
_IN_PLACE = frozenset({CHMOD, *FOLDER_CHANGES})
_LEADS_TO_GUARDED = "a guarded file is reached through it"


class WriteGuard:
    def __init__(
        self,
        roots: Sequence[str],
        unguarded: Sequence[str],
        home: str,
        hook_paths: Sequence[str],
        indirect: Sequence[str],
        removable: Sequence[str],
        may_delete_refs: bool,
        skills_record: int = 0,
    ) -> None:
        """The arguments but the last are the fields of `GuardSpec`."""
        self.ownership = Ownership()
        self.new_skills = new_skills.NewSkills(self.covers, self.ownership.owns_folder, skills_record)
        self._roots = roots
        self._is_guarded = dict.fromkeys(unguarded, False) | dict.fromkeys(roots, True)
        self._above_roots = {folder for root in roots for folder in path_and_parents(root)}
        self._removable = removable
        self._may_delete_refs = may_delete_refs
        self._permanent, self._recent = (IndirectPaths(roots, home, hook_paths) for _ in range(2))
        self._permanent.add(indirect)
        self._scanned_at = 0.0
        self._unscanned_roots = set(roots)

    def covers(self, path: str) -> bool:
        """Return whether a path is guarded. So is one under no root, since the user can rename a root."""
        return next(
            (self._is_guarded[each] for each in path_and_parents(path) if each in self._is_guarded), True
        )

    def check(self, path: str, change: str) -> list[WriteRule]:
        """Raise `RefusedError`, or return the rules that cover `path`."""
        rules = [*self._rules_for(path)] if self.covers(path) else []
        for rule in reversed(rules):  # The last is the most specific.
            if change not in rule.allowed and change not in rule.reviewed:
                raise rule.refusal()
        return rules

    def check_folder_move(self, source: str, target: str) -> None:
        """Raise if a folder may not move. On EXDEV `mv` copies it, and each file is checked on arrival."""
        self.check(source, MOVE_OUT)
        if self.covers(source) and (guarded := self._find_guarded(source, target)):
            raise RefusedError(source, f"it holds {guarded}, which is guarded")
        try:
            self.check(target, MOVE_IN)
        except RefusedError:
            raise OSError(errno.EXDEV, "it must be copied") from None
        if self.covers(target) and not self.covers(source):
            raise OSError(errno.EXDEV, "it must be copied")
        self._scanned_at = 0.0
        self.new_skills.follow_move(source, target)

    def configs_activated_by(self, path: str) -> list[tuple[WriteRule, bytes]]:
        """Raise if a new file at `path` would turn its folder into a repo that runs something."""
        folder, _, name = path.rpartition("/")
        if name.lower() != "head" or not self.covers(path):
            return []
        ignores_case = any(repos.has_entry(folder, each.upper()) for each in _GIT_NAMES - {"head"})
        if name != "HEAD" and not ignores_case:
            return []
        is_known = repos.is_git_folder(folder) or repos.holds_refs(folder)
        return [] if is_known else git_code.check_new_git_folder(folder)

    def _rules_for(self, path: str) -> Iterator[WriteRule]:
        parts, names = path.split("/"), path.casefold().split("/")
        if path in self._above_roots:
            yield WriteRule(path, "it is or holds a folder that was opened to the script", FILE_CHANGES)
        yield from self._indirect_rules(path)
        yield from self._agent_rules(path, parts, names)
        for depth in range(2, len(names)):
            could_be_inside = names[depth - 1] == ".git" or names[depth].partition(".")[0] in _GIT_NAMES
            if could_be_inside and repos.is_git_folder(folder := "/".join(parts[:depth])):
                yield from self._git_rules(path, folder, names[depth:])
        if names[-1] == ".git":
            if os.path.isdir(path) and not os.path.islink(path):
                yield WriteRule(path, IS_HISTORY, _IN_PLACE)
            else:
                yield git_code.GitFileRule(path, self._roots)

    def _agent_rules(self, path: str, parts: list[str], names: list[str]) -> Iterator[WriteRule]:
        for start, end in agent_files.matches(names):
            project = "/".join(parts[:start])
            if end > start and "/".join(parts[:end]) in self._above_roots:
                continue
            if self.ownership.owns_folder(project):
                if names[start] == ".claude":
                    self.new_skills.add(project)
            elif self._is_removable(project) or is_dependency(project):
                yield WriteRule(path, RUNS_UNCONFINED, _REMOVAL | _IN_PLACE)
            else:
                yield WriteRule(path, RUNS_UNCONFINED, _IN_PLACE if start == end else frozenset())

    def _git_rules(self, path: str, folder: str, names: list[str]) -> Iterator[WriteRule]:
        is_own = self.ownership.owns_folder(folder)
        is_disposable = is_own or self._is_removable(folder)
        yield WriteRule(path, IS_HISTORY, FILE_CHANGES | FOLDER_CHANGES)  # This bars links and folder moves.
        if names == git_code.REBASE_TODO:
            yield git_code.RebaseTodoRule(path)
        elif names == ["commondir"]:
            is_new_worktree = is_own and self._stays_a_repo(folder.rpartition("/worktrees/")[0])
            yield git_code.CommonDirRule(path, is_new_worktree)
        elif names[0] in git_code.NAMES:
            yield git_code.rule_for(path, names, is_own=is_own, is_removable=is_disposable)
        elif not is_disposable and history.holds_history(folder):
            history_guard = history.HistoryGuard(folder, self.ownership.owns_file, self._may_delete_refs)
            yield from filter(None, [history_guard.rule_for(path)])

    def _stays_a_repo(self, folder: str) -> bool:
        """Rule out the child's own bare repo, whose `HEAD` it could remove to write any config there."""
        is_own_bare = self.ownership.owns_folder(folder) and not folder.endswith("/.git")
        return bool(folder) and repos.is_git_folder(folder) and not is_own_bare

    def _indirect_rules(self, path: str) -> Iterator[WriteRule]:
        ancestors = [*path_and_parents(path)]
        self._scan(ancestors[1:])
        for found in (self._permanent, self._recent):
            if not found.folded.isdisjoint(map(str.casefold, ancestors)):
                yield WriteRule(path, RUNS_UNCONFINED, _REMOVAL if self._is_removable(path) else frozenset())
            elif path.casefold() in found.pinned:
                yield WriteRule(path, _LEADS_TO_GUARDED, _IN_PLACE)

    def _scan(self, folders: list[str]) -> None:
        """Find indirectly guarded paths. Repos right in a root count too: their hooks may lie beside them."""
        if (now := time.monotonic()) - self._scanned_at > RESCAN_SECONDS:
            self._recent.clear()
            self._scanned_at = now
        for root in self._unscanned_roots.intersection(folders):
            self._unscanned_roots.remove(root)
            for child in repos.subfolders(root):
                if os.path.lexists(f"{child}/.git"):
                    self._permanent.scan(child)
        for folder in folders:
            if folder not in self._recent.scanned and not self.ownership.owns_folder(folder):
                self._recent.scan(folder)
            self._recent.scanned.add(folder)

    def _find_guarded(self, top: str, target: str) -> str | None:
        """Name a repo or guarded file in `top`. If it could move, one could take the place of another."""
        fills_vacated = self.ownership.was_vacated(target)
        if self._is_removable(top) or (is_dependency(top) and not fills_vacated):
            return None
        folders = [top]
        for folder in folders:
            if self.ownership.owns_folder(folder) and not fills_vacated:
                continue
            entries = {entry.name: entry for entry in os.scandir(folder)}
            if ".git" in entries or {"HEAD", "objects"} <= entries.keys():
                return f"the repo {folder}"
            named = (each for each in agent_files.ALL if each.partition("/")[0] in entries)
            if found := next((each for each in named if repos.has_entry(folder, each)), None):
                return f"{folder}/{found}"
            inner = (entries[name] for name in entries.keys() - DEPENDENCY_FOLDERS)
            folders += [entry.path for entry in inner if entry.is_dir(follow_symlinks=False)]
        return None

    def _is_removable(self, path: str) -> bool:
        return any(is_within(path, folder) for folder in self._removable)
