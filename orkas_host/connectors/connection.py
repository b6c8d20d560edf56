"""One life of one server, from its start until it is idle, gone or no longer wanted."""

import math
import time
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from typing import Any

import anyio
from mcp import MCPError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from orkas_host.base.errors import OrkasError
from orkas_host.base.settings import SERVER_CALL_SECONDS, SERVER_IDLE_SECONDS, SERVER_START_SECONDS
from orkas_host.connectors.local import LocalServer
from orkas_host.connectors.log import ServerLog
from orkas_host.connectors.remote import RemoteServer
from orkas_host.connectors.resolved import ResolvedConnector, Streams
from orkas_host.connectors.session import McpSession
from orkas_host.connectors.store import Connectors
from orkas_host.connectors.tool_list import ToolList
from orkas_host.connectors.tool_refresh import ToolRefresher
from orkas_host.engine.tools import ProgressCallback
from orkas_host.safety.sanitize import cleaned_text

CHECK_SECONDS = 0.5
LIST_SECONDS = 10
BUSY_SECONDS = 1
"""For a list from a server that works on a call, and may answer nothing meanwhile."""
CLOSE_SECONDS = 3
MAX_UNREAD_PROGRESS = 16

_UNKNOWN = "The call may or may not have taken effect, so it was not repeated."


class NotSentError(OrkasError):
    """The server has not seen the request, so another link may take it."""

    def __init__(self, id: str) -> None:
        super().__init__("connector_failed", f"{id} went away before it got the request. Try again.")


class ServerConnection:
    _lister: ToolRefresher

    def __init__(self, target: ResolvedConnector) -> None:
        self.target = target
        self.failure: OrkasError | None = None
        self.has_answered = False
        self.began_at = self._used_at = time.monotonic()
        self.ended = anyio.Event()
        self._log = ServerLog(target.folders, target.id)
        self._carrier = (
            LocalServer(target, self._log) if target.config.transport == "stdio" else RemoteServer(target)
        )
        self._connectors = Connectors(target.folders, target.vault)
        self._session: McpSession | None = None
        self._started = anyio.Event()
        self._stopping = False
        self._calls = 0

    @property
    def listing(self) -> ToolList:
        return self._lister.listing

    @property
    def is_starting(self) -> bool:
        return not self._started.is_set()

    @property
    def is_ending(self) -> bool:
        return self._stopping or bool(self._session and self._session.closed.is_set())

    @property
    def is_current(self) -> bool:
        return not (self.is_starting or self.is_ending or self._lister.is_due)

    async def run(self) -> None:
        """The SDK's streams must be entered and left in one task, and no caller's lasts that long."""
        try:
            self._log.tell(f"starting, for {self.target.workspace}")
            await self._carrier.carry(self._serve, lambda: self.is_starting)
        except Exception as error:
            what = "did not start" if self.is_starting else "has stopped"
            self.failure = await self._carrier.explain(error, what)
            self._log.tell(str(self.failure).partition("\n")[0])
        finally:
            self._stopping = True
            self._started.set()
            self.ended.set()

    async def ready(self) -> None:
        if self.is_starting:
            await self._started.wait()
        if self.failure:
            raise OrkasError(self.failure.code, str(self.failure))
        self._open_session()

    def stop(self) -> None:
        """Once its calls have ended."""
        self._stopping = True

    async def refresh(self, *, force: bool = False) -> None:
        """Listing changes nothing, so it also serves to see whether a server still answers."""
        self._used_at = time.monotonic()
        if not (force or self._lister.is_due):
            return
        may_do_without = self._calls and not self._lister.is_outdated
        try:
            with anyio.fail_after(BUSY_SECONDS if may_do_without else LIST_SECONDS):
                await self._lister.refresh(force=force)
        except (TimeoutError, MCPError) as error:
            if not self._calls or isinstance(error, SessionNotFoundError):
                self._log.tell("no longer lists its tools, so it is restarted")
                self.stop()
                raise NotSentError(self.target.id) from error
            if self._lister.is_outdated:
                raise OrkasError("busy", f"{self.target.id} is busy with a call. Try again.") from error
            self._lister.schedule()
        except Exception as error:
            raise await self._carrier.explain(error, "did not list its tools") from error

    async def call(self, tool: str, arguments: Mapping[str, Any], tell: ProgressCallback) -> dict[str, Any]:
        session, seconds = self._open_session(), SERVER_CALL_SECONDS.read(self.target.folders)
        unread = 0

        async def hear(progress: float, total: float | None, message: str | None) -> None:
            nonlocal unread
            patience.deadline = anyio.current_time() + seconds
            if unread < MAX_UNREAD_PROGRESS:
                unread += 1
                await tell(message and cleaned_text(message), progress, total)
                unread -= 1

        self._calls, is_answered = self._calls + 1, False
        logging = self._carrier.logging_changes() if isinstance(self._carrier, LocalServer) else nullcontext()
        try:
            with logging, anyio.move_on_after(seconds) as patience:
                result = await session.call(tool, arguments, hear)
                self.has_answered = is_answered = True
                if result.get("isError") and isinstance(self._carrier, LocalServer):
                    return await self._carrier.with_hint(result)
                return result
        except Exception as error:
            raise await self._why_call_failed(error, session) from error
        finally:
            self._calls, self._used_at = self._calls - 1, time.monotonic()
            if not is_answered:  # It may hang, which the next call finds out before it is sent.
                self._lister.schedule(is_doubted=True)
        setting = f"the setting {SERVER_CALL_SECONDS.key}"
        raise OrkasError(
            "timeout", f"{self.target.id} did not answer within {seconds:g} s ({setting}). {_UNKNOWN}"
        )

    async def _serve(self, transport: AbstractAsyncContextManager[Streams]) -> None:
        seconds = SERVER_START_SECONDS.read(self.target.folders)
        with anyio.move_on_after(seconds) as limit:
            async with transport as streams:
                session = McpSession(streams, self.target.config, self._log)
                async with session.client, anyio.create_task_group() as tasks:
                    await session.greet()
                    tasks.start_soon(session.follow_changes)
                    self._lister = ToolRefresher(self.target, session)
                    await self._lister.refresh()
                    limit.deadline, self._session = math.inf, session
                    self._started.set()
                    await self._stay(session)
                    limit.deadline = anyio.current_time() + CLOSE_SECONDS
                    tasks.cancel_scope.cancel()
        if self.is_starting:
            raise TimeoutError(
                f"it was not ready after {seconds:g} s (the setting {SERVER_START_SECONDS.key})"
            )

    async def _stay(self, session: McpSession) -> None:
        self._used_at = time.monotonic()
        while not self._is_done():
            with anyio.move_on_after(CHECK_SECONDS):
                await session.closed.wait()
                raise OrkasError("connector_failed", "it closed the connection")
        self._stopping = True

    def _is_done(self) -> bool:
        """Only the user's `disable` or `remove` cuts a call short."""
        with suppress(OrkasError, OSError):
            summary = self._connectors.summary(self.target.id)
            if summary is None:
                self._log.close()
            if summary is None or not summary.enabled:
                return True
            is_idle = time.monotonic() - self._used_at > SERVER_IDLE_SECONDS.read(self.target.folders)
            is_outdated = summary.revision != self.target.revision or not self.target.is_in_place
            return not self._calls and (self._stopping or is_idle or is_outdated)
        return not self._calls

    def _open_session(self) -> McpSession:
        if self._session is None or self.is_ending:
            raise NotSentError(self.target.id)
        return self._session

    async def _why_call_failed(self, error: Exception, session: McpSession) -> OrkasError:
        if isinstance(error, SessionNotFoundError) and await session.is_forgotten():
            self.stop()
            return NotSentError(self.target.id)
        if not isinstance(error, ConnectionClosedError):
            refusal = await self._carrier.explain(error, "refused the call")
            return OrkasError(refusal.code, str(refusal).partition(LocalServer.OUTPUT)[0])
        if isinstance(self._carrier, LocalServer):
            await self.ended.wait()  # For its last words.
        cause, _, output = str(await self._carrier.explain(error, "did not answer")).partition("\n")
        return OrkasError("connector_failed", f"{cause} {_UNKNOWN}\n{output}".strip())
