"""Show a desktop notification when a request waits for the user."""

import os
import sys
from pathlib import Path

from orkas_host.safety.permissions.callers import agent_environment
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.process.inherited_variables import helper_environment
from orkas_host.safety.process.spawn import Command, run_helper

_DESKTOP_VARIABLES = ("DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "WAYLAND_DISPLAY")
_APPLESCRIPT = ("on run argv", "display notification (item 2 of argv) with title (item 1 of argv)", "end run")


def notify(run: Run) -> None:
    """Name only the agent, since a lock screen may show the text, or it may be read as markup."""
    title_and_text = ["orkas", f"{run.agent} is waiting for your approval. To answer: orkas approvals watch"]
    environment = helper_environment(agent_environment(run), *_DESKTOP_VARIABLES, "XDG_RUNTIME_DIR")
    if sys.platform == "darwin":
        script = [word for line in _APPLESCRIPT for word in ("-e", line)]
        argv = ["/usr/bin/osascript", *script, *title_and_text]
    elif any(map(environment.get, _DESKTOP_VARIABLES)):
        argv = ["notify-send", "--app-name=orkas", *title_and_text]
    else:
        return
    run_helper(Command(argv, Path(os.sep), environment))
