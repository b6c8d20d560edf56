"""Skills in a folder that a child has made, which agents load as soon as they work on a file in it.

A clone or a template must be able to write them. So one that could run code unasked is stored in a form
that no agent loads, until the user agrees.
"""

from __future__ import annotations

import os

from orkas_host.safety.guard import agent_files, repos
from orkas_host.safety.guard.rule import (
    CHMOD,
    CREATE,
    FOLDER_CHANGES,
    LINK,
    MOVE_OUT,
    REMOVE,
    REPLACE,
    WRITE,
    Rule,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

SUFFIX = ".untrusted"
NOTICE = f"A confined script wrote this skill. Until the user agrees, its text is in SKILL.md{SUFFIX}.\n"
DEAD_END = "/dev/null/untrusted/"
"""A link that is held back has this before its target."""

_FOLDERS = [folder for folder, names in agent_files.FOLDERS.items() if "skills" in names]
_HARMLESS_KEYS = """
    argument-hint author compatibility description disable-model-invocation license metadata name tags
    user-invocable version when_to_use
"""
IS_CHECKED = "a new skill is checked as it is closed, which works with `cp` or `tee` and not with `>`"


def leads_to_a_skill(names: Sequence[str]) -> bool:
    """`names` are a path's lower-case parts below its project, such as those of `.claude/skills/a`."""
    return names[0] in _FOLDERS and names[1:2] in ([], ["skills"]) and names[3:] in ([], ["skill.md"])


def can_run_code(text: str) -> bool:
    """Hooks and shell lines run by themselves, and `allowed-tools` lifts the agent's questions."""
    if "!`" in text or "```!" in text:
        return True
    text = text.lstrip("\ufeff \t\r\n").replace("\r\n", "\n")
    if not text.startswith("---"):
        return False
    header = f"{text[3:]}\n".partition("\n---\n")[0]
    entries = [line for line in header.splitlines() if line.strip() and not line.startswith("#")]
    # The first key sets the indentation, so no other can hide as its continuation.
    keys = [*entries[:1], *(line for line in entries if not line.startswith((" ", "- ")))]
    return not {line.partition(":")[0] for line in keys} <= {*_HARMLESS_KEYS.split()}


class NewSkill(Rule):
    """It covers a `SKILL.md`, and each place above it where a link or a moved folder could bring one."""

    def __init__(self, path: str, project: str, enclosing: Iterable[str], held: set[str]) -> None:
        """What is held back is added to `held`."""
        self._project = project
        self._inner = path[len(project) + 1 :]
        self._enclosing = enclosing
        self._held = held
        writes = {CREATE, WRITE, REPLACE}
        allowed = {REMOVE, CHMOD, MOVE_OUT, *FOLDER_CHANGES}
        if self._inner.count("/") == 3:
            super().__init__(path, IS_CHECKED, allowed, {LINK, *writes})
        else:
            super().__init__(path, IS_CHECKED, allowed | writes, {LINK})

    def review(self, content: bytes, change: str) -> bytes:
        text = content.decode(errors="replace")
        if self._is_shared_link(text) if change == LINK else self._is_harmless(text):
            return content
        self._held.add(self.path)
        if change == LINK:
            return DEAD_END.encode() + content
        if os.path.lexists(aside := self.path + SUFFIX):
            os.unlink(aside)
        with open(aside, "xb") as file:
            file.write(content)
        return NOTICE.encode()

    def _is_harmless(self, text: str) -> bool:
        """A worktree or a copy repeats the skills of the project around it, which the user has already."""
        twins = (repos.text_of(f"{folder}/{self._inner}") for folder in self._enclosing)
        return not can_run_code(text) or text in twins

    def _is_shared_link(self, target: str) -> bool:
        """Projects link one agent's skills to another's, which are checked in the same way."""
        rest = self._inner.partition("/")[2]
        twins = (f"{self._project}/{folder}/{rest}" for folder in _FOLDERS)
        return target.rstrip("/") in {os.path.relpath(each, os.path.dirname(self.path)) for each in twins}
