"""The part of the user's git config that a script gets. The rest can hold tokens and commands."""

import os
from pathlib import Path

from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.process.inherited_variables import helper_environment
from orkas_host.safety.process.spawn import Command, run_helper

_KEYS = r"^(user\.(name|email)|init\.defaultbranch|core\.(autocrlf|eol|excludesfile)|safe\.directory)$"
_IGNORED = "core.excludesfile"
_NO_MAINTENANCE = (("gc.auto", "0"), ("maintenance.auto", "false"))
"""These switch off packing, which deletes objects, as a script may not."""


def write(file: Path, run: Run) -> list[str]:
    """Write a child's git config, and return the other files that git must then read."""
    home = run.environment.get("HOME", "")
    config = run.environment.get("XDG_CONFIG_HOME") or f"{home}/.config"
    has_own = os.path.exists(f"{home}/.gitconfig") or os.path.exists(f"{config}/git/config")
    settings = _users_settings(run) if has_own else []
    # Without it, `git add --all` would take files that the user never commits.
    ignored = dict(settings).get(_IGNORED, f"{config}/git/ignore")
    ignored = home + ignored[1:] if ignored.startswith("~/") else ignored
    entries = (*settings, (_IGNORED, ignored), *_NO_MAINTENANCE)
    file.write_bytes(os.fsencode("".join(_entry(key, value) for key, value in entries)))
    return [ignored] if os.path.isabs(ignored) and os.path.isfile(ignored) else []


def _users_settings(run: Run) -> list[tuple[str, str]]:
    """Ask git itself, in the workspace, since an `includeIf` can make a setting depend on the folder."""
    argv = ["git", "config", "--global", "--includes", "--null", "--get-regexp", _KEYS]
    environment = helper_environment(run.environment)
    entries = os.fsdecode(run_helper(Command(argv, run.workspace, environment))).split("\0")[:-1]
    return [(key, value) for key, _, value in (entry.partition("\n") for entry in entries)]


def _entry(key: str, value: str) -> str:
    section, name = key.split(".")
    quoted = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'[{section}]\n\t{name} = "{quoted}"\n'
