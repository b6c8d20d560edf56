"""What the guard needs to know about one child's sandbox."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from orkas_host.safety.guard import agent_files, git_code, repos
from orkas_host.safety.guard.indirect import IndirectPaths
from orkas_host.safety.guard.ownership import DEPENDENCY_FOLDERS
from orkas_host.safety.guard.rule import RefusedError
from orkas_host.safety.guard.write_guard import WriteGuard

MAX_SEARCHED = 5000
"""Where no supervisor judges each write, repos are looked for in at most this many folders."""


@dataclass(frozen=True)
class GuardSpec:
    roots: Sequence[str]
    """The child can write these folders and files of the user's."""
    unguarded: Sequence[str]
    home: str
    hook_paths: Sequence[str]
    """These are the values of `core.hooksPath` in the user's own git config."""
    indirect: Sequence[str]
    """Git configs, which the child may not be able to read, name these guarded paths."""
    removable: Sequence[str] = ()
    """The user has agreed to delete these folders, with the repos in them."""
    may_delete_refs: bool = False
    committable: Sequence[str] = field(default=(), kw_only=True)
    """In these repos `.git` stays writable, even where only a mount can guard it."""

    @classmethod
    def of(
        cls, roots: Sequence[str], opened: Iterable[str], private: Sequence[str], home: str
    ) -> "GuardSpec":
        """`opened` are the roots that the user has named, unlike the entries of a home folder."""
        configs = [f"{home}/.gitconfig", f"{home}/.config/git/config"]
        included, hook_paths = repos.includes_and_hooks(configs, home)
        found = IndirectPaths(roots, home, hook_paths)
        found.add([*configs, *included])
        for checkout in {*filter(None, map(repos.find_checkout, opened))}:
            found.scan(checkout)
        return cls([*roots], [*private, "/dev"], home, hook_paths, sorted(found.guarded))

    @property
    def arguments(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "committable"}

    def load(self) -> WriteGuard:
        return WriteGuard(**self.arguments)  # type: ignore[arg-type]

    def why_refused(self, real: str, change: str) -> str | None:
        """Return why a child that has made nothing yet could not make that change without a review."""
        guard = self.load()
        try:
            guard.configs_activated_by(real)
            reasons = (rule.reason for rule in guard.check(real, change) if change not in rule.allowed)
            return next(reasons, None)
        except RefusedError as refusal:
            return refusal.strerror

    def survey(self) -> "GuardedPaths":
        found = GuardedPaths()
        indirect = IndirectPaths(self.roots, self.home, self.hook_paths)
        for folder in _folders_in(self.roots):
            is_checkout = os.path.lexists(f"{folder}/.git")
            if folder in self.roots or is_checkout or os.path.lexists(f"{folder}/.claude"):
                found.projects.append(folder)
                indirect.scan(folder)
            if is_checkout or repos.is_git_folder(folder):
                found.git_folders += _git_folders_in(f"{folder}/.git" if is_checkout else folder)
        found.indirect += sorted({*self.indirect, *indirect.guarded})
        return found


@dataclass
class GuardedPaths:
    """What there is to guard at one moment, for a back end that needs a list."""

    projects: list[str] = field(default_factory=list)
    git_folders: list[str] = field(default_factory=list)
    indirect: list[str] = field(default_factory=list)

    def agents_projects(self) -> list[str]:
        # The folder above counts if a root is such as `.claude` itself.
        above = (folder for folder, name in map(os.path.split, self.projects) if name in agent_files.FOLDERS)
        return [*self.projects, *above]

    def agents_files(self) -> list[str]:
        return [f"{project}/{name}" for project in self.agents_projects() for name in agent_files.ALL]

    def git_pointers(self) -> list[str]:
        pointers = (f"{each}/.git" for each in self.projects)
        return [each for each in pointers if os.path.isfile(each) or os.path.islink(each)]

    def gits_files(self) -> list[str]:
        named = (f"{folder}/{name}" for folder in self.git_folders for name in sorted(git_code.NAMES))
        return [*self.git_pointers(), *named]

    def read_only(self) -> list[str]:
        """Return the paths that no child may write, whether or not they exist."""
        return [*self.agents_files(), *self.gits_files(), *self.indirect]


def _folders_in(roots: Sequence[str]) -> list[str]:
    """Return the roots and the folders in them, the shallowest first."""
    folders = [*filter(os.path.isdir, roots)]
    for folder in folders:
        if len(folders) < MAX_SEARCHED and not repos.is_git_folder(folder):
            skipped = (".git", *DEPENDENCY_FOLDERS)
            folders += [each for each in repos.subfolders(folder) if os.path.basename(each) not in skipped]
    return [*dict.fromkeys(folders)]


def _git_folders_in(top: str) -> Iterator[str]:
    """Yield a repo's git folder, and those of its worktrees and submodules."""
    folders = [top] if os.path.isdir(top) and not os.path.islink(top) else []
    for folder in folders:
        if repos.is_git_folder(folder):
            yield folder
            folders += [*repos.subfolders(f"{folder}/worktrees"), *repos.subfolders(f"{folder}/modules")]
        else:
            folders += repos.subfolders(folder)
