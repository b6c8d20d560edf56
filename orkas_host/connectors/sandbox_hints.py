"""Saying when its sandbox is the likely cause of a local server's failure, and what would lift it."""

import os
import re
import shlex
from itertools import chain, islice

from orkas_host.base.paths import is_within, path_and_parents
from orkas_host.safety.guard.repos import find_repo
from orkas_host.safety.guard.rule import WRITE
from orkas_host.safety.sandbox.failure_diagnosis import (
    MAX_PATH,
    CompletedCommand,
    FailedPath,
    FailureDiagnosis,
)
from orkas_host.safety.sandbox.paths import Access
from orkas_host.safety.sandbox.server import NEVER_GIVEN
from orkas_host.safety.sandbox.spec import SandboxSpec

MAX_PATHS = 5

_PATH = re.compile(r"(?<![\w/:.])/[^\n'\",;]+")


def hint_for(id: str, output: str, spec: SandboxSpec) -> str | None:
    """Return a hint on an error. Each path in it is a suspect, since it may say no more than a path."""
    diagnosis = FailureDiagnosis(CompletedCommand(1, (), "", output), spec.run)
    suspects = (_in_users_home(suspect, spec) for suspect in diagnosis.suspects())
    named = [*islice(filter(None, map(_longest_existing, _PATH.findall(output))), MAX_PATHS)]
    hints = chain(
        (_failed_path_hint(id, each, spec) for each in suspects),
        (_named_path_hint(id, each, spec) for each in named),
    )
    return next(filter(None, hints), None)


def _longest_existing(text: str) -> str | None:
    """Return the longest start of the text that exists, since a path may have spaces and words after it."""
    words = text[:MAX_PATH].split(" ")
    starts = (" ".join(words[:count]).rstrip(".:)") for count in range(len(words), 0, -1))
    return next(filter(os.path.exists, starts), None)


def _named_path_hint(id: str, path: str, spec: SandboxSpec) -> str | None:
    real, home = os.path.realpath(path), spec.variables["HOME"]
    if is_within(path, home) and not is_within(real, home) and spec.rules.access_to(real) == Access.WRITE:
        return f"Confinement: to {id}, ~ is a private folder. Give the full path, {real}."
    repo = find_repo(real) if os.path.isdir(real) else None
    return repo and _failed_path_hint(id, FailedPath(repo, "missing"), spec)


def _in_users_home(suspect: FailedPath, spec: SandboxSpec) -> FailedPath:
    """Point to the user's file, if the server has missed one of that name in its private home."""
    home = spec.variables["HOME"]
    users = spec.run.environment.get("HOME", "") + suspect.real.removeprefix(home)
    is_missed = is_within(suspect.real, home) and suspect.complaint == "missing" and os.path.exists(users)
    return suspect._replace(real=users) if is_missed else suspect


def _failed_path_hint(id: str, suspect: FailedPath, spec: SandboxSpec) -> str | None:
    real, protected = suspect.real, spec.protected
    access, folder = spec.rules.access_to(real), os.path.dirname(real)
    if access == Access.WRITE:
        reason = (
            spec.guard.why_refused(real, WRITE) if spec.guard and suspect.complaint != "missing" else None
        )
        return reason and f"Confinement: {id} cannot change {real}, since {reason}."
    is_lacking = os.path.lexists(real) or (suspect.is_surely_a_path and os.path.isdir(folder))
    if suspect.complaint == "missing" and (access or not is_lacking):
        return None
    if protected.why_hidden(real) and not protected.holds_credentials(real):
        return None
    is_itself_needed = os.path.lexists(real) or folder in protected.homes
    needed = real if is_itself_needed else next(filter(os.path.exists, path_and_parents(real)))
    if needed == "/" or any(is_within(needed, each) for each in NEVER_GIVEN):
        return None
    if needed in protected.homes:
        return f"Confinement: {id} cannot have all of the home folder. Use a file or a folder in it."
    command = shlex.join(["orkas", "mcp", "edit", id, "--allow", needed])
    verb = "write" if access else "use"
    return f"Confinement: {id} may not {verb} {real}. The user can allow it: {command}"
