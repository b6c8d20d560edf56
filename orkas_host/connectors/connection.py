"""Runs one server, from its start until it is idle, gone or no longer wanted."""

import math
import os
import time
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from typing import Any

import anyio
from mcp import MCPError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from orkas_host.base.errors import OrkasError
from orkas_host.base.settings import CONNECTOR_CALL_SECONDS, CONNECTOR_IDLE_SECONDS, CONNECTOR_START_SECONDS
from orkas_host.connectors.catalogue import is_stateless
from orkas_host.connectors.elicitation import Elicitations
from orkas_host.connectors.health import ServerHealth
from orkas_host.connectors.local import LocalServer
from orkas_host.connectors.log import ServerLog
from orkas_host.connectors.remote import RemoteServer
from orkas_host.connectors.resolved import ResolvedConnector, Streams, state_owner
from orkas_host.connectors.restarts import has_restarted
from orkas_host.connectors.session import McpSession
from orkas_host.connectors.store import Connectors
from orkas_host.connectors.tool_list import ToolList
from orkas_host.connectors.tool_refresh import ToolRefresher
from orkas_host.engine.tools import ProgressCallback
from orkas_host.safety.permissions.run_locks import is_run_open
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.sanitize import sanitize_text

CHECK_SECONDS = 0.5
LIST_SECONDS = 10
BUSY_SECONDS = 1
"""A server that works on a call may answer nothing meanwhile, so its list gets only this long."""
ROOTS_SECONDS = 0.1
"""A server gets this long to take in its roots before the first call. It has no way to say that it has."""
CLOSE_SECONDS = 3
MAX_UNREAD_PROGRESS = 16

_OUTCOME_UNKNOWN = "The call may or may not have taken effect, so it was not repeated."


class NotSentError(OrkasError):
    """The server has not seen the request, so a new connection may take it."""

    def __init__(self, id: str) -> None:
        super().__init__("connector_failed", f"{id} went away before it got the request. Try again.")


class ServerConnection:
    _refresher: ToolRefresher

    def __init__(self, target: ResolvedConnector, *, is_extra: bool) -> None:
        """`is_extra` says that the same server already runs in this workspace, for another run."""
        self.connector = target
        self.failure: OrkasError | None = None
        self.has_answered = False
        self.started_at = self._used_at = time.monotonic()
        self.ended = anyio.Event()
        self._log = ServerLog(target.folders, target.id)
        self._health = ServerHealth(target.folders, target.id)
        is_local = target.config.transport == "stdio"
        self._server = LocalServer(target, self._log, is_extra=is_extra) if is_local else RemoteServer(target)
        self._connectors = Connectors(target.folders, target.vault, workspace=target.workspace)
        self._session: McpSession | None = None
        self._started = anyio.Event()
        self._stopping = False
        self._active_calls = 0
        self._elicitations = Elicitations(target)
        self._start_id = os.urandom(4).hex()
        self._callers: set[str] = set()
        self._holder: Run | None = None
        """The server lasts as long as this run, which has called it."""

    @property
    def tool_list(self) -> ToolList:
        return self._refresher.tool_list

    @property
    def is_starting(self) -> bool:
        return not self._started.is_set()

    @property
    def is_closing(self) -> bool:
        return self._stopping or bool(self._session and self._session.closed.is_set())

    @property
    def is_refresh_due(self) -> bool:
        return self._refresher.is_due

    async def run(self) -> None:
        """Hold the connection in its own task, since the SDK's streams must be entered and left in one."""
        try:
            self._log.add_event(f"starting, for {self.connector.workspace}")
            await self._server.connect(self._serve, lambda: self.is_starting)
        except Exception as error:
            what = "did not start" if self.is_starting else "has stopped"
            self.failure = await self._server.explain(error, what)
            self._log.add_event(str(self.failure).partition("\n")[0])
            self._health.record(self.connector.revision, self.failure)
        finally:
            self._stopping = True
            self._started.set()
            self.ended.set()

    async def wait_ready(self) -> None:
        if self.is_starting:
            await self._started.wait()
        if self.failure:
            raise OrkasError(self.failure.code, str(self.failure))
        self._open_session()

    def stop(self) -> None:
        """Stop the server once its calls have ended."""
        self._stopping = True

    async def refresh(self, *, force: bool = False) -> None:
        """List the tools again if that is due, which also shows whether the server still answers."""
        self._used_at = time.monotonic()
        if not (force or self._refresher.is_due):
            return
        is_optional = self._active_calls and not self._refresher.is_outdated
        try:
            with anyio.fail_after(BUSY_SECONDS if is_optional else LIST_SECONDS):
                await self._refresher.refresh(force=force)
        except (TimeoutError, MCPError) as error:
            if not self._active_calls or isinstance(error, SessionNotFoundError):
                self._log.add_event("no longer lists its tools, so it is restarted")
                self.stop()
                raise NotSentError(self.connector.id) from error
            if self._refresher.is_outdated:
                raise OrkasError("busy", f"{self.connector.id} is busy with a call. Try again.") from error
            self._refresher.schedule()
        except Exception as error:
            raise await self._server.explain(error, "did not list its tools") from error

    async def call(
        self, run: Run, tool: str, arguments: Mapping[str, Any], report_progress: ProgressCallback
    ) -> tuple[dict[str, Any], list[str]]:
        """Return the server's result, and the host's notes on it."""
        session, seconds = self._open_session(), CONNECTOR_CALL_SECONDS.read(self.connector.folders)
        unread = 0

        def extend_timeout(waiting_seconds: float) -> None:
            timeout.deadline = anyio.current_time() + seconds + waiting_seconds

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            nonlocal unread
            timeout.deadline = max(timeout.deadline, anyio.current_time() + seconds)
            if unread < MAX_UNREAD_PROGRESS:
                unread += 1
                await report_progress(message and sanitize_text(message), progress, total)
                unread -= 1

        self._active_calls, is_answered = self._active_calls + 1, False
        if local := self._work_for(run):
            arguments = local.with_full_paths(arguments)
        try:
            with (
                local.logging_changes() if local else nullcontext(),
                anyio.move_on_after(seconds) as timeout,
                self._elicitations.during_call(run, report_progress, extend_timeout) as notes,
            ):
                result = await session.call(tool, arguments, on_progress)
                self.has_answered = is_answered = True
                self._health.clear()
                return result, [*notes, *(await local.hints_for(result) if local else ())]
        except Exception as error:
            raise await self._explain_failure(error, session) from error
        finally:
            self._active_calls, self._used_at = self._active_calls - 1, time.monotonic()
            if not is_answered:  # It may hang, which the next call finds out before it is sent.
                self._refresher.schedule(at_once=True)
        within = f"{seconds:g} s (the setting {CONNECTOR_CALL_SECONDS.key})"
        raise OrkasError("timeout", f"{self.connector.id} did not answer within {within}. {_OUTCOME_UNKNOWN}")

    def is_restart_for(self, run: Run) -> bool:
        """Return True once, if this caller has used an earlier start of a server that may have state."""
        if (caller := state_owner(run)) in self._callers or is_stateless(self.connector.id):
            return False
        self._callers.add(caller)
        return has_restarted(self.connector.folders, self.connector.id, caller, self._start_id)

    def _work_for(self, run: Run) -> LocalServer | None:
        """A worker holds no server, since its run goes on with the conversation long after it has ended."""
        if not (self.connector.is_shared or run.is_command or run.parent):
            self._holder = run
        if not isinstance(self._server, LocalServer):
            return None
        self._server.work_for(run)
        return self._server

    async def _serve(self, transport: AbstractAsyncContextManager[Streams]) -> None:
        seconds = CONNECTOR_START_SECONDS.read(self.connector.folders)
        with anyio.move_on_after(seconds) as limit:
            async with transport as streams:
                session = McpSession(streams, self.connector, self._log, self._elicitations.ask)
                async with session.client, anyio.create_task_group() as tasks:
                    await session.handshake()
                    tasks.start_soon(session.follow_changes)
                    self._refresher = ToolRefresher(self.connector, session)
                    await self._refresher.refresh()
                    if session.has_asked_for_roots:
                        await anyio.sleep(ROOTS_SECONDS)
                        await self._refresher.refresh(force=True)
                    if isinstance(self._server, LocalServer):
                        await self._server.note_ready()
                    limit.deadline, self._session = math.inf, session
                    self._health.clear()
                    self._started.set()
                    await self._wait_until_done(session)
                    limit.deadline = anyio.current_time() + CLOSE_SECONDS
                    tasks.cancel_scope.cancel()
        if self.is_starting:
            setting = CONNECTOR_START_SECONDS.key
            raise TimeoutError(f"it was not ready after {seconds:g} s (the setting {setting})")

    async def _wait_until_done(self, session: McpSession) -> None:
        self._used_at = time.monotonic()
        while not self._is_done():
            with anyio.move_on_after(CHECK_SECONDS):
                await session.closed.wait()
                raise OrkasError("connector_failed", "it closed the connection")
        self._stopping = True

    def _is_done(self) -> bool:
        """Return whether to close now. Only the user's `disable` or `remove` cuts a call short."""
        with suppress(OrkasError, OSError):
            summary = self._connectors.summary(self.connector.id)
            if summary is None:
                self._log.close()
            if summary is None or not summary.enabled:
                return True
            is_outdated = summary.revision != self.connector.revision or not self.connector.has_same_workspace
            return not self._active_calls and (self._stopping or is_outdated or self._is_unused())
        return not self._active_calls

    def _is_unused(self) -> bool:
        """A conversation may go on in another run, so its server is kept like an idle one."""
        folders, holder = self.connector.folders, self._holder
        if holder and is_run_open(folders, holder.id):
            self._used_at = time.monotonic()
        elif holder and not holder.conversation:
            return True
        return time.monotonic() - self._used_at > CONNECTOR_IDLE_SECONDS.read(folders)

    def _open_session(self) -> McpSession:
        if self._session is None or self.is_closing:
            raise NotSentError(self.connector.id)
        return self._session

    async def _explain_failure(self, error: Exception, session: McpSession) -> OrkasError:
        if isinstance(error, SessionNotFoundError) and await session.has_expired():
            self.stop()
            return NotSentError(self.connector.id)
        if not isinstance(error, ConnectionClosedError):
            refusal = await self._server.explain(error, "refused the call")
            if not isinstance(error, MCPError):  # An error in MCP's own form is an answer.
                self._health.record(self.connector.revision, refusal)
            return OrkasError(refusal.code, str(refusal).partition(LocalServer.OUTPUT_HEADING)[0])
        if isinstance(self._server, LocalServer):
            await self.ended.wait()  # Its last output explains why.
        cause, _, output = str(await self._server.explain(error, "did not answer")).partition("\n")
        return OrkasError("connector_failed", f"{cause} {_OUTCOME_UNKNOWN}\n{output}".strip())
