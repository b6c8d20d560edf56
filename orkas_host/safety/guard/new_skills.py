"""Hold back the skills in a folder that a child has made. Claude Code loads them when it works in there.

A clone or a template must be able to write them, and git must find them as they were written while the
command goes on. So those that could run code unasked are renamed afterwards, until the user agrees.
"""

from __future__ import annotations

import os
import re
import time

from orkas_host.base.paths import is_within, path_and_parents
from orkas_host.safety.guard import repos

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

SUFFIX = ".untrusted"
SKILLS = ".claude/skills"

_ADDED, _CHECKED = "+", "-"
_SHELL_LINE = re.compile(r"(?:^|\s|\$[\w{}\[\]]+)!`|```!")
_HARMLESS_KEYS = """
    argument-hint author compatibility description disable-model-invocation license metadata name tags
    user-invocable version when_to_use
"""


def can_run_code(text: str) -> bool:
    """Return whether a skill has hooks, shell lines or a key such as `allowed-tools`, which act unasked."""
    if _SHELL_LINE.search(text):
        return True
    text = text.lstrip("\ufeff \t\r\n").replace("\r\n", "\n")
    if not text.startswith("---"):
        return False
    header = f"{text[3:]}\n".partition("\n---\n")[0]
    entries = [line for line in header.splitlines() if line.strip() and not line.startswith("#")]
    # The first key sets the indentation, so no other can hide as its continuation.
    keys = [*entries[:1], *(line for line in entries if not line.startswith((" ", "- ")))]
    return not {line.partition(":")[0] for line in keys} <= {*_HARMLESS_KEYS.split()}


def risky_skills(folder: str, project: str, *, replace_with_copies: bool = False) -> dict[str, str]:
    """Return the text of each skill in `folder` that could run code, by name.

    A link that leads out of the project counts too, since anything could be put there later. So does a
    file that cannot be replaced with a copy.
    """
    if not is_within(target := os.path.realpath(folder), project):
        return {"": f"A link to {target}"}
    found = {}
    for entry in repos.list_entries(folder):
        files = [file.path for file in repos.list_entries(entry.path) if file.name.casefold() == "skill.md"]
        for real in dict.fromkeys(map(os.path.realpath, (entry.path, f"{entry.path}/SKILL.md", *files))):
            if not is_within(real, project):
                found[entry.name] = f"A link to {real}"
            elif os.path.isfile(real) and real != os.path.realpath(entry.path):
                is_too_large = os.path.getsize(real) > repos.MAX_BYTES
                is_unchecked = is_too_large or (replace_with_copies and not _replace_with_copy(real))
                if can_run_code(text := repos.read_text(real, repos.MAX_BYTES + 1)) or is_unchecked:
                    found[entry.name] = text
    return found


class NewSkills:
    """These are the child's new folders that have a `.claude`, until their last check.

    Each is written to the descriptor `record` first, so that the host can check it if the keeper is killed.
    """

    def __init__(self, is_guarded: Callable[[str], bool], is_own: Callable[[str], bool], record: int) -> None:
        self.held: list[str] = []
        """These are the new paths of the folders that were renamed."""
        self._is_guarded = is_guarded
        self._is_own = is_own
        self._record = record
        self._checked_at: dict[str, float] = {}

    def add(self, project: str) -> None:
        if project not in self._checked_at and self._is_guarded(project):
            self._write(_ADDED, project)
            self._checked_at[project] = time.monotonic()

    def follow_move(self, source: str, target: str) -> None:
        for project in [path for path in self._checked_at if is_within(path, source)]:
            self.add(target + project[len(source) :])

    def hold_back(self, older_than: float, *, has_ended: bool) -> list[tuple[str, str]]:
        """Rename the risky skills folders, and return the old and the new path of each.

        The checks end once the user is asked, or the child can no longer write there. What changes after
        that is the user's doing.
        """
        renamed = []
        for project, since in [*self._checked_at.items()]:
            is_last_check = has_ended or not self._is_own(project)
            if is_last_check or time.monotonic() - since >= older_than:
                del self._checked_at[project]  # Moving it to the end keeps a failure from blocking others.
                self._checked_at[project] = time.monotonic()
                if paths := hold_back_if_risky(project, self._is_guarded, is_last_check=is_last_check):
                    renamed.append(paths)
                    self.held.append(paths[1])
                if paths or is_last_check:
                    del self._checked_at[project]
                    self._write(_CHECKED, project)
        return renamed

    def _write(self, mark: str, project: str) -> None:
        if self._record:
            os.write(self._record, os.fsencode(f"{mark}{project}\0"))
            os.fsync(self._record)


def unchecked_projects(entries: bytes) -> list[str]:
    last_marks = {entry[1:]: entry[:1] for entry in os.fsdecode(entries).split("\0")[:-1]}
    return [project for project, mark in last_marks.items() if mark == _ADDED]


def hold_back_if_risky(
    project: str, is_guarded: Callable[[str], bool], *, is_last_check: bool
) -> tuple[str, str] | None:
    """Rename skills that are risky and no copies of an outer project's. Return the old and the new path."""
    outer_projects = [*filter(is_guarded, path_and_parents(os.path.dirname(project)))]
    for folder in (*sorted(outer_projects), project, f"{project}/.claude", f"{project}/{SKILLS}"):
        is_real_folder = os.path.isdir(folder) and os.path.realpath(folder) == folder
        if is_real_folder and not os.access(folder, os.R_OK | os.X_OK):  # Its mode would hide the skills.
            os.chmod(folder, 0o700)
    if os.path.realpath(project) != project or not os.path.lexists(f"{project}/.claude"):
        return None
    risky = risky_skills(f"{project}/{SKILLS}", project, replace_with_copies=is_last_check)
    if all(
        any(repos.read_text(f"{outer}/{SKILLS}/{name}/SKILL.md") == text for outer in outer_projects)
        for name, text in risky.items()
    ):
        return None
    path = f"{project}/{'.claude' if os.path.islink(f'{project}/.claude') else SKILLS}"
    new_path = f"{path}{SUFFIX}"
    while os.path.lexists(new_path):
        new_path += "~"
    _change_in_folder_of(path, lambda: os.rename(path, new_path))
    return path, new_path


def _replace_with_copy(file: str) -> bool:
    """Return whether it worked. No descriptor or hard link of the child's leads to the copy."""
    import shutil

    try:
        _change_in_folder_of(
            file, lambda: os.rename(shutil.copy2(file, f"{file}.{os.urandom(6).hex()}"), file)
        )
    except OSError:
        return False
    return True


def _change_in_folder_of(path: str, change: Callable[[], None]) -> None:
    """Make a change in the folder of `path`, even if that is read-only."""
    try:
        change()
    except PermissionError:
        mode = os.stat(folder := os.path.dirname(path)).st_mode
        os.chmod(folder, mode | 0o700)
        try:
            change()
        finally:
            os.chmod(folder, mode)
