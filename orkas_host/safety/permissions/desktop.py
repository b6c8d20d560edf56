"""Show a request on the user's desktop, through a process that prints the answer."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.safety.permissions.approvals import Approvals
from orkas_host.safety.permissions.runs import USER, Run, open_runs
from orkas_host.safety.process.inherited_variables import helper_environment, pythons_libraries
from orkas_host.safety.process.spawn import Command, start_dialog

_ADDRESSES = ("DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "WAYLAND_DISPLAY")
_SETTINGS = ("BROWSER", "XAUTHORITY", "XDG_CURRENT_DESKTOP", "XDG_DATA_DIRS", "XDG_RUNTIME_DIR")


def desktop_environment(folders: Folders, run: Run) -> dict[str, str]:
    """Return variables that come from the user. With a display of its own, an agent could answer itself."""
    is_users = not run.pid and (run.agent == USER or run.conversation)
    given = run.environment if is_users else next(_agents_environment(folders, run), {})
    return helper_environment(given, *_ADDRESSES, *_SETTINGS)


async def ask_on_desktop(folders: Folders, run: Run, id: str) -> None:
    """Return once the request is answered there, or if the user has put it off or has no desktop."""
    environment = desktop_environment(folders, run)
    if sys.platform != "darwin" and not any(map(environment.get, _ADDRESSES)):
        return
    home = {"ORKAS_HOME": str(folders.data.parent)} if folders == Folders.under(folders.data.parent) else {}
    command = Command([id], Path(os.sep), environment | home | pythons_libraries(os.environ))
    with suppress(OrkasError, OSError):
        tree = start_dialog(command)
        try:
            assert tree.process.stdout
            await anyio.wait_readable(tree.process.stdout.fileno())
            printed = await run_sync(tree.process.stdout.read)
        finally:
            with anyio.CancelScope(shield=True):
                await run_sync(tree.close)
        if printed:
            await run_sync(lambda: Approvals(folders).answer(id, **json.loads(printed)))


def _agents_environment(folders: Folders, run: Run) -> Iterator[Mapping[str, str]]:
    """Yield the variables with which the user has started the agent, if its process is known."""
    import psutil

    for pid in filter(None, (run.pid, *(each.pid for each in open_runs(folders) if each.id == run.id))):
        with suppress(psutil.Error):
            yield psutil.Process(pid).environ()
