"""`orkas-remote`, the far side. It runs this machine's own tools and sandbox, and ends with its stdin."""

import os
import sys
import traceback
from collections.abc import Awaitable, Callable
from typing import Any

import anyio
from anyio.abc import TaskGroup

from orkas_host import __version__
from orkas_host.base.diagnostics import write_diagnostic
from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.folders import Folders
from orkas_host.base.masking import collect_masked_values, masked
from orkas_host.remote.far_turn import FarTurn
from orkas_host.remote.peer import GREETING, PROTOCOL, Peer
from orkas_host.safety.key_files.workspace import KeyFilesByWorkspace
from orkas_host.safety.permissions.callers import require_user


class FarSide:
    def __init__(self, folders: Folders, tasks: TaskGroup) -> None:
        self.peer = Peer(0, 1, self._handle, self._describe)
        self._folders = folders
        self._tasks = tasks
        self._key_files = KeyFilesByWorkspace(folders)
        self._turns: dict[str, FarTurn] = {}
        self._jobs: dict[str, Callable[[], Awaitable[object]]] = {}
        """These have been started by a call, and run once the near side has logged them."""
        self._masked: set[str] = set()
        """The near side gets all of these with each answer, since a job's log is read after it was masked."""

    async def _handle(self, method: str, parameters: dict[str, Any]) -> object:
        with collect_masked_values(self._masked):
            return await self._result_of(method, parameters), [*self._masked]

    async def _result_of(self, method: str, parameters: dict[str, Any]) -> object:
        if method == "run_job":
            return await self._jobs.pop(parameters["key"])()
        key = parameters.pop("turn")
        match method:
            case "open":
                self._turns[key] = FarTurn(
                    self._folders,
                    self.peer,
                    self._tasks,
                    self._key_files,
                    self._jobs,
                    self._describe,
                    **parameters,
                )
            case "close":
                await self._turns.pop(key).workspace.close()
            case _:
                return await _answer(self._turns[key], method, parameters)
        return None

    def _describe(self, error: Exception) -> str:
        if isinstance(error, OrkasError | OSError):
            return masked(describe_error(error))
        write_diagnostic(self._folders, "tools", "".join(traceback.format_exception(error)))
        return f"orkas-remote has failed unexpectedly. Its logs are in {self._folders.logs}, on that machine."


async def _answer(turn: FarTurn, method: str, parameters: dict[str, Any]) -> object:
    methods: dict[str, Callable[..., Awaitable[object]]] = {
        "describe": turn.workspace.describe,
        "instructions": turn.workspace.instructions,
        "locate": turn.files.locate,
        "use_file": turn.files.answer,
        "plan": turn.plan,
        "execute": turn.execute,
    }
    async with turn.masking():
        return await methods[method](**parameters)


async def _serve(folders: Folders) -> None:
    async with anyio.create_task_group() as tasks:
        os.write(1, GREETING + f"{PROTOCOL} {__version__}\n".encode())
        await FarSide(folders, tasks).peer.serve()
        tasks.cancel_scope.cancel()


def main() -> None:
    if len(sys.argv) > 1 or os.isatty(0):
        sys.exit("`orkas run --on ssh://HOST/PATH` starts this program on HOST. It takes no arguments.")
    try:
        require_user(folders := Folders.for_user(), "serve a remote workspace")
    except OrkasError as error:
        sys.exit(str(error))
    anyio.run(_serve, folders)
