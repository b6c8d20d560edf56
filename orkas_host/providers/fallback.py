"""Tries the candidates in turn. The loop sees one provider, and one request that succeeds or fails."""

import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import anyio

from orkas_host.engine.events import Replied
from orkas_host.engine.model import Candidate, ProviderError, Request, TextCallback

COOLDOWN_SECONDS = 600
RETRY_PAUSES = (0.5, 2.0)
RATE_LIMIT_PAUSES = (2.0, 4.0, 8.0, 16.0, 32.0)
"""Together these outlast a limit per minute."""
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

        self._has_content, failures, ready = False, list[str](), self._ready()
        left = [*ready, *(each for each in self._candidates if each not in ready)]
        limit_pauses = iter(RATE_LIMIT_PAUSES)
        limited: tuple[Candidate, ProviderError] | None = None
        while True:
            candidate = left.pop(0)
            # Some servers drop what does not fit, in silence.
            if failures and request.tokens > await candidate.provider.window():
                failures.append(f"{candidate.name}: the conversation is longer than its window")
                if candidate in ready:
                    failure = ProviderError("too_long", failures[-1])
            else:
                try:
                    pauses = iter(()) if left or limited else limit_pauses
                    return await self._reply_with_retries(candidate, request, on_content, pauses)
                except ProviderError as error:
                    limited = limited or ((candidate, error) if left and _is_short_limit(error) else None)
                    failure, left = error, self._left_after(error, candidate, left)
                    failures.append(f"{candidate.name}: {error}")
            can_wait = not self._has_content and failure.kind not in _REQUEST_ERRORS
            if left:
                self._note(f"{failures[-1]}. Trying {left[0].name}.")
            elif limited and can_wait and (pause := next(limit_pauses, None)):
                self._note(f"{failures[-1]}.")
                await self._pause(*limited, pause)
                left, limited = [limited[0]], None
            else:
                raise ProviderError(failure.kind, "; ".join(failures)) from failure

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
        self, candidate: Candidate, request: Request, on_text: TextCallback, limit_pauses: Iterator[float]
    ) -> Replied:
        self._current = candidate
        outage_pauses = iter(RETRY_PAUSES)
        while True:
            try:
                reply = await candidate.provider.reply(request, on_text)
            except ProviderError as error:
                is_outage = error.kind in ("network", "server") and (error.wait or 0) <= MAX_WAIT_SECONDS
                pauses = outage_pauses if is_outage else limit_pauses if _is_short_limit(error) else iter(())
                if self._has_content or (pause := next(pauses, None)) is None:
                    raise
                await self._pause(candidate, error, pause)
            else:
                self._cooldowns.until.pop(candidate.account, None)
                return replace(reply, endpoint=candidate.endpoint)

    async def _pause(self, candidate: Candidate, error: ProviderError, least: float) -> None:
        seconds = max(least, error.wait or 0)
        self._note(f"{candidate.name}: {error}. Trying again in {seconds:.3g} s.")
        await self._cooldowns.sleep(seconds)


def _is_short_limit(error: ProviderError) -> bool:
    """Return whether this is a rate limit that is worth waiting out, once no other provider is left."""
    return error.kind == "account" and error.wait is not None and error.wait <= MAX_WAIT_SECONDS
