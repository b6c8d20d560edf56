"""Telling the user, on their desktop, that a request waits."""

import os
import sys
from pathlib import Path

from orkas_host.safety.permissions.callers import environment_behind
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.process.environment import for_helper
from orkas_host.safety.process.spawn import Command, run_helper

_SIGNS = ("DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "WAYLAND_DISPLAY")
_APPLESCRIPT = ("on run argv", "display notification (item 2 of argv) with title (item 1 of argv)", "end run")


def notify(run: Run) -> None:
    """It names the agent alone: a lock screen may show it, and a notification may be read as markup."""
    words = ["orkas", f"{run.agent} is waiting for your approval. To answer: orkas approvals watch"]
    environment = for_helper(environment_behind(run), *_SIGNS, "XDG_RUNTIME_DIR")
    if sys.platform == "darwin":
        argv = ["/usr/bin/osascript", *(word for line in _APPLESCRIPT for word in ("-e", line)), *words]
    elif any(map(environment.get, _SIGNS)):
        argv = ["notify-send", "--app-name=orkas", *words]
    else:
        return
    run_helper(Command(argv, Path(os.sep), environment))
