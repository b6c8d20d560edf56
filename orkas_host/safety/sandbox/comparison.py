"""Finding the guarded files that changed while a child ran, where no supervisor could judge its writes.

Nothing says who changed them, so nothing here undoes a change.
"""

import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from orkas_host.base.paths import as_on_disk, is_within, link_target
from orkas_host.safety.guard import repos
from orkas_host.safety.guard.git_config import is_harmless_change
from orkas_host.safety.guard.new_skills import can_run_code
from orkas_host.safety.sandbox.guard_spec import GuardedPaths, GuardSpec
from orkas_host.safety.sandbox.paths import open_without_links

MAX_BYTES = 64 << 20


@dataclass(frozen=True)
class FileState:
    text: str
    """For a link, this is its target."""
    mode: int

    @property
    def content(self) -> bytes:
        return os.fsencode(self.text)


@dataclass(frozen=True)
class GuardedChange:
    path: str
    before: FileState | None
    after: FileState | None


@dataclass(frozen=True)
class Comparison:
    """The guarded files as they were before a child started."""

    guard: GuardSpec
    found: GuardedPaths
    before: dict[str, FileState]
    are_listed_paths_denied: bool
    """If the back end denies the paths of the first survey, only the user can have changed those."""

    @classmethod
    def begin(cls, guard: GuardSpec, *, are_listed_paths_denied: bool) -> "Comparison":
        found = guard.survey()
        before = _states([*found.read_only(), *_branch_folders(found)])
        return cls(guard, found, before, are_listed_paths_denied)

    def changes(self) -> Iterator[GuardedChange]:
        listed, later = self.found.read_only(), self.guard.survey()
        denied = listed if self.are_listed_paths_denied else []
        new_projects = {*later.projects} - {*self.found.projects}
        skills = [f"{project}/.claude/skills" for project in new_projects]
        folders = {os.path.dirname(path) for path in (*self.found.agents_files(), *skills)}
        now = _states([*listed, *filter(os.path.islink, folders), *later.gits_files()])
        now |= {path: state for path, state in _states(skills).items() if _could_run(path, state)}
        for path in sorted(now.keys() | self.before.keys()):
            change = GuardedChange(path, self.before.get(path), now.get(path) or state_of(path))
            has_changed = change.before != change.after and _matters(change)
            # A back end may have denied only the one spelling of a name.
            if has_changed and not any(is_within(path, each) and as_on_disk(each) == each for each in denied):
                yield change


def state_of(path: str) -> FileState | None:
    try:
        if not stat.S_ISREG(mode := os.lstat(path).st_mode):
            return FileState(link_target(path) or "", mode)
        with open(open_without_links(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return FileState(os.fsdecode(file.read(MAX_BYTES)), mode)
    except OSError:
        return None


def _could_run(path: str, state: FileState) -> bool:
    return stat.S_ISLNK(state.mode) or (path.casefold().endswith("/skill.md") and can_run_code(state.text))


def _matters(change: GuardedChange) -> bool:
    path, before, after = change.path, change.before, change.after
    folder, name = os.path.split(path)
    if (branch := path.partition("/refs/heads/"))[1]:
        is_packed = f" refs/heads/{branch[2]}\n" in repos.read_text(f"{branch[0]}/packed-refs")
        return after is None and not is_packed and not name.endswith(".lock")
    if after is None or os.path.islink(path):
        return True
    if name in repos.CONFIGS and repos.is_git_folder(folder):
        return not is_harmless_change(path, before.text if before else None, after.text)
    if name in (".git", "commondir") and before is None:
        target = repos.resolve_pointer(path, after.text)
        return "/.git/" not in f"{target}/" or (name == "commondir" and after.text.strip() != "../..")
    return not name.endswith(".sample")


def _branch_folders(found: GuardedPaths) -> list[str]:
    return [f"{folder}/refs/heads" for folder in found.git_folders]


def _states(tops: Iterable[str]) -> dict[str, FileState]:
    states, paths = {}, [*filter(os.path.lexists, dict.fromkeys(tops))]
    for path in paths:
        if os.path.isdir(path) and not os.path.islink(path):
            paths += [entry.path for entry in repos.list_entries(path)]
        elif state := state_of(path):
            states[path] = state
    return states
