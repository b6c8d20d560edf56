"""Saying when its sandbox is the likely cause of a local server's failure, and what would lift it."""

import os
import shlex

from orkas_host.base.paths import is_within, lineage
from orkas_host.safety.cells import Fitted
from orkas_host.safety.guard.rule import WRITE
from orkas_host.safety.sandbox.clues import Clues, Ran, Suspect
from orkas_host.safety.sandbox.paths import Access
from orkas_host.safety.server_cell import NEVER_GIVEN


def hint_for(id: str, said: str, fitted: Fitted) -> str | None:
    suspects = Clues(Ran(1, (), "", said), fitted.run).suspects()
    return next(filter(None, (_on_path(id, _as_users(each, fitted), fitted) for each in suspects)), None)


def _as_users(suspect: Suspect, fitted: Fitted) -> Suspect:
    """A file that the server has missed in its private home may be in the user's."""
    home = fitted.variables["HOME"]
    users = fitted.run.environment.get("HOME", "") + suspect.real.removeprefix(home)
    is_missed = is_within(suspect.real, home) and suspect.complaint == "missing" and os.path.exists(users)
    return suspect._replace(real=users) if is_missed else suspect


def _on_path(id: str, suspect: Suspect, fitted: Fitted) -> str | None:
    real, cell, protected = suspect.real, fitted.cell, fitted.protected
    access, folder = cell.sandbox.by_rules(real), os.path.dirname(real)
    if access == Access.WRITE:
        reason = cell.guard.why_not(real, WRITE) if cell.guard and suspect.complaint != "missing" else None
        return reason and f"Confinement: {id} cannot change {real}, since {reason}."
    is_lacking = os.path.lexists(real) or (suspect.is_surely_a_path and os.path.isdir(folder))
    if suspect.complaint == "missing" and (access or not is_lacking):
        return None
    if protected.why_hidden(real) and not protected.holds_credentials(real):
        return None
    needed = (
        real
        if os.path.lexists(real) or folder in protected.homes
        else next(filter(os.path.exists, lineage(real)))
    )
    if needed == "/" or any(is_within(needed, each) for each in NEVER_GIVEN):
        return None
    command = shlex.join(["orkas", "mcp", "edit", id, "--allow", needed])
    return (
        f"Confinement: {id} may not {'write' if access else 'use'} {real}. The user can allow it: {command}"
    )
