"""One life of one server, from its start until it is idle, gone or no longer wanted."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any

import anyio
from anyio.to_thread import run_sync
from mcp import MCPError
from mcp.client import oauth
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from orkas_host.base.errors import OrkasError
from orkas_host.base.settings import SERVER_CALL_SECONDS, SERVER_IDLE_SECONDS, SERVER_START_SECONDS
from orkas_host.connectors.failures import innermost, worded
from orkas_host.connectors.listing import Listing, remember
from orkas_host.connectors.local import local_streams
from orkas_host.connectors.log import ServerLog
from orkas_host.connectors.session import Session
from orkas_host.connectors.targets import Streams, Target
from orkas_host.engine.tools import Tell

CHECK_SECONDS = 0.5
LIST_SECONDS = 10
FRESH_SECONDS = 30
"""Not every server says when its tools change."""
CLOSE_SECONDS = 3

_SIGNS_OF_SSE = (400, 404, 405)
_UNKNOWN = "The call may or may not have taken effect, so it was not repeated."


class NotSentError(OrkasError):
    """The server has not seen the request, so another link may take it."""

    def __init__(self, id: str) -> None:
        super().__init__("connector_failed", f"{id} went away before it got the request. Try again.")


class Link:
    listing: Listing

    def __init__(self, target: Target, is_wanted: Callable[[], bool]) -> None:
        self.target = target
        self.failure: OrkasError | None = None
        self.has_answered = False
        self.began_at = time.monotonic()
        self.ended = anyio.Event()
        self._is_wanted = is_wanted
        self._log = ServerLog(target.folders, target.id)
        self._session: Session | None = None
        self._remote: Any = None
        self._started = anyio.Event()
        self._stopping = False
        self._calls = 0
        self._used_at = self._listed_at = time.monotonic()
        self._listing_lock = anyio.Lock()

    @property
    def is_ending(self) -> bool:
        return self._stopping or bool(self._session and self._session.closed.is_set())

    @property
    def is_starting(self) -> bool:
        return not self._started.is_set()

    async def run(self) -> None:
        """The SDK's streams must be entered and left in one task, and no caller's lasts that long."""
        self._log.tell(f"starting, for {self.target.workspace}")
        try:
            await self._connect_and_serve()
        except Exception as error:
            self.failure = await self._worded(
                error, "has stopped" if self._started.is_set() else "did not start"
            )
            self._log.tell(str(self.failure).partition("\n")[0])
        finally:
            self._stopping = True
            self._started.set()
            self.ended.set()

    async def ready(self) -> None:
        if not self._started.is_set():
            await self._started.wait()
        if self.failure:
            raise OrkasError(self.failure.code, str(self.failure))

    def stop(self) -> None:
        self._stopping = True

    async def refresh(self, *, force: bool = False) -> None:
        """Listing changes nothing, so it also serves to see whether a server still answers."""
        self._used_at = time.monotonic()
        if not (force or self._is_stale() or self._listing_lock.locked()):
            return
        async with self._listing_lock:
            if not (force or self._is_stale()):
                return
            self._listed_at = -math.inf  # Until the list has come, however this ends.
            try:
                with anyio.fail_after(min(LIST_SECONDS, SERVER_START_SECONDS.read(self.target.folders))):
                    await self._list(self._open_session())
            except NotSentError:
                raise
            except (TimeoutError, MCPError) as error:
                if self._calls and not isinstance(error, SessionNotFoundError):
                    raise OrkasError("busy", f"{self.target.id} is busy with a call. Try again.") from error
                self._log.tell("no longer lists its tools, so it is restarted")
                self.stop()
                raise NotSentError(self.target.id) from error
            except Exception as error:
                raise await self._worded(error, "did not list its tools") from error

    async def call(self, tool: str, arguments: Mapping[str, Any], tell: Tell) -> dict[str, Any]:
        session, seconds = self._open_session(), SERVER_CALL_SECONDS.read(self.target.folders)

        async def hear(progress: float, total: float | None, message: str | None) -> None:
            patience.deadline = anyio.current_time() + seconds
            await tell(message, progress, total)

        self._calls, is_answered = self._calls + 1, False
        try:
            with anyio.move_on_after(seconds) as patience:
                result = await session.call(tool, arguments, hear)
                self.has_answered = is_answered = True
                return result
        except Exception as error:
            raise await self._why_call_failed(error) from error
        finally:
            self._calls, self._used_at = self._calls - 1, time.monotonic()
            if not is_answered:  # It may hang, which the next call finds out before it is sent.
                self._listed_at = min(self._listed_at, self._used_at - FRESH_SECONDS)
        silence = (
            f"{self.target.id} did not answer within {seconds:g} s (the setting {SERVER_CALL_SECONDS.key})."
        )
        raise OrkasError("timeout", f"{silence} {_UNKNOWN}")

    async def _connect_and_serve(self) -> None:
        if self.target.config.transport == "stdio":
            return await self._serve(local_streams(self.target, self._log))
        from orkas_host.connectors.remote import Remote

        remote = self._remote = Remote(self.target)
        try:
            return await self._serve(remote.streams(sse=self.target.config.transport == "sse"))
        except Exception as error:
            if (
                self._started.is_set()
                or self.target.config.transport == "sse"
                or remote.status not in _SIGNS_OF_SSE
            ):
                raise
            try:  # Many configs give an SSE server's URL without saying so.
                return await self._serve(remote.streams(sse=True))
            except Exception as second:
                is_sse = self._started.is_set() or isinstance(innermost(second), oauth.OAuthError)
                raise (second if is_sse else error) from None

    async def _serve(self, transport: AbstractAsyncContextManager[Streams]) -> None:
        seconds = SERVER_START_SECONDS.read(self.target.folders)
        with anyio.move_on_after(seconds) as limit:
            async with transport as streams:
                session = Session(streams, self.target.config, self._log)
                async with session.client, anyio.create_task_group() as tasks:
                    await session.greet()
                    tasks.start_soon(session.follow_changes)
                    await self._list(session)
                    limit.deadline, self._session = math.inf, session
                    self._started.set()
                    await self._stay(session)
                    limit.deadline = anyio.current_time() + CLOSE_SECONDS
                    tasks.cancel_scope.cancel()
        if not self._started.is_set():
            raise TimeoutError(
                f"it was not ready after {seconds:g} s (the setting {SERVER_START_SECONDS.key})"
            )

    async def _stay(self, session: Session) -> None:
        self._used_at = time.monotonic()
        while self._calls or not self._is_done():
            with anyio.move_on_after(CHECK_SECONDS):
                await session.closed.wait()
                raise OrkasError("connector_failed", "it closed the connection")
        self._stopping = True

    def _is_done(self) -> bool:
        with suppress(OrkasError, OSError):
            is_idle = time.monotonic() - self._used_at > SERVER_IDLE_SECONDS.read(self.target.folders)
            return self._stopping or is_idle or not self._is_wanted()
        return True

    def _is_stale(self) -> bool:
        """One that works on a call may not answer meanwhile, so age alone is then no reason to ask."""
        is_old = not self._calls and time.monotonic() - self._listed_at >= FRESH_SECONDS
        return is_old or self._listed_at == -math.inf or bool(self._session and self._session.has_new_tools)

    async def _list(self, session: Session) -> None:
        self.listing, self._listed_at = await session.listing(), time.monotonic()
        await run_sync(remember, self.target.folders, self.target.id, self.target.revision, self.listing)

    def _open_session(self) -> Session:
        if self._session is None or self.is_ending:
            raise NotSentError(self.target.id)
        return self._session

    async def _why_call_failed(self, error: Exception) -> OrkasError:
        if isinstance(error, SessionNotFoundError):
            self.stop()
            return NotSentError(self.target.id)
        if not isinstance(error, ConnectionClosedError):
            return await self._worded(error, "refused the call", with_output=False)
        if not self._remote:
            await self.ended.wait()  # For its last words.
        cause, _, output = str(await self._worded(error, "did not answer")).partition("\n")
        return OrkasError("connector_failed", f"{cause} {_UNKNOWN}\n{output}".strip())

    async def _worded(self, error: Exception, what: str, *, with_output: bool = True) -> OrkasError:
        cause = innermost(error)
        if isinstance(cause, oauth.AuthorizationRequiredError) and cause.challenge:
            from orkas_host.connectors.logins import Login

            with suppress(OrkasError, OSError):
                await Login(self.target).remember(cause.challenge)
        if isinstance(cause, ConnectionClosedError) and not self._remote:
            cause = OrkasError("connector_failed", "it exited")
        failure = worded(self.target.id, cause, what, self._remote and self._remote.status)
        if not (with_output and (words := self._log.last_words)):
            return failure
        return OrkasError(
            failure.code, f"{failure}\nIts last output (orkas mcp logs {self.target.id}):\n{words}"
        )
