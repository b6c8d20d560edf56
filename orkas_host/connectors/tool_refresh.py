"""Keeps a running server's list of tools current, since grants are held to it."""

import time

import anyio
from anyio.to_thread import run_sync

from orkas_host.connectors.resolved import ResolvedConnector
from orkas_host.connectors.session import McpSession
from orkas_host.connectors.tool_list import ToolList, store_tool_list

FRESH_SECONDS = 30
"""A list is fetched again after this long, since not every server says when its tools change."""


class ToolRefresher:
    tool_list: ToolList

    def __init__(self, target: ResolvedConnector, session: McpSession) -> None:
        self._target = target
        self._session = session
        self._due_at = 0.0
        self._is_outdated = True
        self._lock = anyio.Lock()

    @property
    def is_outdated(self) -> bool:
        """Return whether the list is known to be wrong, and not just old."""
        return self._is_outdated or self._session.has_new_tools

    @property
    def is_due(self) -> bool:
        return self.is_outdated or time.monotonic() >= self._due_at

    def schedule(self, *, at_once: bool = False) -> None:
        self._due_at = time.monotonic() + (0 if at_once else FRESH_SECONDS)

    async def refresh(self, *, force: bool = False) -> None:
        async with self._lock:
            if not (force or self.is_due):  # Another caller has just done it.
                return
            self._is_outdated, self._session.has_new_tools = self.is_outdated, False
            self.tool_list = await self._session.list_tools()
            self._is_outdated = False
            self.schedule()
        target = self._target
        await run_sync(store_tool_list, target.folders, target.id, target.revision, self.tool_list)
