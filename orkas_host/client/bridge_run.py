"""The run of a bridge that an agent has started by itself, which moves to the agent's roots."""

import os
import socket
from contextlib import ExitStack
from pathlib import Path

from orkas_host.base.folders import Folders
from orkas_host.base.paths import is_within, real_path
from orkas_host.client.requests import open_run


class BridgeRun:
    def __init__(self, folders: Folders, agent: str, workspace: Path) -> None:
        self._folders = folders
        self._agent = agent
        self._started_in = real_path(workspace)
        self._cleanup = ExitStack()
        self._open([self._started_in])

    def connect(self) -> socket.socket:
        return self._run.connect()

    def close(self) -> None:
        self._cleanup.close()

    def move_to_roots(self, roots: list[str]) -> bool:
        """Stay in a folder that a root holds. Otherwise work in the first root, and read the others."""
        roots = [*map(real_path, roots)]
        if any(is_within(self._started_in, root) for root in roots):
            roots = [self._started_in]
        elif not roots:
            # An empty window starts its servers in the home folder, which the user has not opened.
            roots = [os.sep if self._started_in == real_path(Path.home()) else self._started_in]
        if has_moved := roots != self._roots:
            self._open(roots)
        return has_moved

    def _open(self, roots: list[str]) -> None:
        self.close()
        run = open_run(self._folders, self._agent, Path(roots[0]), roots[1:], is_bridge=True)
        self._run, self._roots = self._cleanup.enter_context(run), roots
