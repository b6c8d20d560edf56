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


def risky_skills(folder: str, project: str) -> dict[str, str]:
    """Return the text of each skill in `folder` that could run code, by name.

    A link that leads out of the project counts too, since anything could be put there later.
    """
    if not is_within(target := os.path.realpath(folder), project):
        return {"": f"A link to {target}"}
    found = {}
    for entry in repos.list_entries(folder):
        files = [file.path for file in repos.list_entries(entry.path) if file.name.lower() == "skill.md"]
        for real in map(os.path.realpath, (entry.path, f"{entry.path}/SKILL.md", *files)):
            if not is_within(real, project):
                found[entry.name] = f"A link to {real}"
            elif os.path.isfile(real) and real != os.path.realpath(entry.path):
                text = repos.read_text(real, repos.MAX_BYTES + 1)
                if can_run_code(text) or os.path.getsize(real) > repos.MAX_BYTES:
                    found[entry.name] = text
    return found


class NewSkills:
    def __init__(self, is_guarded: Callable[[str], bool]) -> None:
        self.held: list[str] = []
        """These are the new paths of the folders that were renamed."""
        self._is_guarded = is_guarded
        self._projects: dict[str, float] = {}

    def add(self, project: str) -> None:
        self._projects.setdefault(project, time.monotonic())

    def follow_move(self, source: str, target: str) -> None:
        for project in [path for path in self._projects if is_within(path, source)]:
            self._projects[target + project[len(source) :]] = self._projects[project]

    def hold_back(self, older_than: float = 0) -> list[tuple[str, str]]:
        """Rename the risky skills folders, and return the old and the new path of each."""
        renamed = []
        for project, since in self._projects.items():
            if (now := time.monotonic()) - since < older_than:
                continue
            self._projects[project] = now
            if self._is_risky(project):
                path = f"{project}/{'.claude' if os.path.islink(f'{project}/.claude') else SKILLS}"
                new_path = f"{path}{SUFFIX}"
                while os.path.lexists(new_path):
                    new_path += "~"
                _rename(path, new_path)
                renamed.append((path, new_path))
        self.held += [new_path for _, new_path in renamed]
        return renamed

    def _is_risky(self, project: str) -> bool:
        """Return whether it has risky skills, other than copies of those of a project around it."""
        if os.path.realpath(project) != project or not os.path.lexists(f"{project}/.claude"):
            return False
        for folder in (project, f"{project}/.claude", f"{project}/{SKILLS}"):  # A mode could hide them.
            is_real_folder = os.path.isdir(folder) and not os.path.islink(folder)
            if is_real_folder and not os.access(folder, os.R_OK | os.X_OK):
                os.chmod(folder, 0o700)
        outer_projects = [*filter(self._is_guarded, path_and_parents(os.path.dirname(project)))]
        for name, text in risky_skills(f"{project}/{SKILLS}", project).items():
            if all(repos.read_text(f"{outer}/{SKILLS}/{name}/SKILL.md") != text for outer in outer_projects):
                return True
        return False


def _rename(path: str, new_path: str) -> None:
    try:
        os.rename(path, new_path)
    except PermissionError:
        os.chmod(os.path.dirname(path), 0o700)
        os.rename(path, new_path)
