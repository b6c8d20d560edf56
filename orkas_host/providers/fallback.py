"""Tries the candidates in turn. The loop sees one provider, and one request that succeeds or fails."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace

import anyio

from orkas_host.engine.events import Replied
from orkas_host.engine.model import Candidate, ProviderError, Request, TextCallback

COOLDOWN_SECONDS = 600
RETRY_PAUSES = (0.5, 2.0)
MAX_WAIT_SECONDS = 60

_REQUEST_ERRORS = ("bad_request", "refused", "too_long")


@dataclass
class Cooldowns:
    """Remembers the accounts that have failed, for all conversations of one host."""

    now: Callable[[], float] = time.monotonic
    sleep: Callable[[float], Awaitable[None]] = anyio.sleep
    until: dict[str, float] = field(default_factory=dict)


class FallbackProvider:
    def __init__(
        self, candidates: Sequence[Candidate], cooldowns: Cooldowns, note: Callable[[str], None]
    ) -> None:
        self._candidates = candidates
        self._cooldowns = cooldowns
        self._note = note
        self._current: Candidate | None = None
        self._has_content = False

    async def window(self) -> int:
        ready = self._ready()
        return await (self._current if self._current in ready else ready[0]).provider.window()

    async def reply(self, request: Request, on_text: TextCallback) -> Replied:
        def on_content(piece: str) -> None:
            self._has_content = True
            on_text(piece)

        self._has_content, failures, left = False, list[str](), self._ready()
        while True:
            candidate = left.pop(0)
            # Some servers drop what does not fit, in silence.
            if failures and request.tokens > await candidate.provider.window():
                failure = ProviderError("too_long", "the conversation is longer than its window")
            else:
                try:
                    self._current = candidate
                    return await self._reply_with_retries(candidate, request, on_content, is_last=not left)
                except ProviderError as error:
                    failure, left = error, self._left_after(error, candidate, left)
            failures.append(f"{candidate.name}: {failure}")
            if not left:
                raise ProviderError(failure.kind, "; ".join(failures)) from failure
            self._note(f"{failures[-1]}. Trying {left[0].name}.")

    def _ready(self) -> list[Candidate]:
        """Return the candidates that are not cooling down, or else all: the user may just have paid."""
        now, until = self._cooldowns.now(), self._cooldowns.until
        ready = [each for each in self._candidates if until.get(each.account, now) <= now]
        return ready or [*self._candidates]

    def _left_after(self, error: ProviderError, failed: Candidate, left: list[Candidate]) -> list[Candidate]:
        if error.kind == "account":
            self._cooldowns.until[failed.account] = self._cooldowns.now() + COOLDOWN_SECONDS
        if self._has_content or error.kind in _REQUEST_ERRORS:
            return []
        return [each for each in left if error.kind == "account" or each.vendor != failed.vendor]

    async def _reply_with_retries(
        self, candidate: Candidate, request: Request, on_text: TextCallback, *, is_last: bool
    ) -> Replied:
        pauses = iter(RETRY_PAUSES)
        while True:
            try:
                reply = await candidate.provider.reply(request, on_text)
            except ProviderError as error:
                # With nobody to move on to, a short rate limit is worth waiting out.
                is_transient = error.kind in ("network", "server") or (is_last and error.wait is not None)
                pause, wait = next(pauses, None), error.wait or 0
                if self._has_content or not is_transient or pause is None or wait > MAX_WAIT_SECONDS:
                    raise
                pause = max(pause, wait)
                self._note(f"{candidate.name}: {error}. Trying again in {pause:g} s.")
                await self._cooldowns.sleep(pause)
            else:
                self._cooldowns.until.pop(candidate.account, None)
                return replace(reply, endpoint=candidate.endpoint)
