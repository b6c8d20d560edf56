"""Trying the candidates in turn. The loop sees one provider, and one request that succeeds or fails."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace

import anyio

from orkas_host.engine.events import Replied
from orkas_host.engine.model import Candidate, Hear, ProviderError, Request

COOLING_SECONDS = 600
PAUSES = (0.5, 2.0)
"""Before each retry in place."""
MAX_WAIT_SECONDS = 60

_FOR_THE_REQUEST = ("bad_request", "refused", "too_long")


@dataclass(frozen=True)
class Cooldowns:
    """The accounts that have failed, for all conversations of one host."""

    now: Callable[[], float] = time.monotonic
    sleep: Callable[[float], Awaitable[None]] = anyio.sleep
    until: dict[str, float] = field(default_factory=dict)


class FallbackProvider:
    def __init__(
        self, candidates: Sequence[Candidate], cooling: Cooldowns, note: Callable[[str], None]
    ) -> None:
        self._candidates = candidates
        self._cooling = cooling
        self._note = note
        self._serving: Candidate | None = None
        self._has_content = False

    async def window(self) -> int:
        ready = self._ready()
        return await (self._serving if self._serving in ready else ready[0]).provider.window()

    async def reply(self, request: Request, hear: Hear) -> Replied:
        def hearing(piece: str) -> None:
            self._has_content = True
            hear(piece)

        self._has_content, failures, left = False, list[str](), self._ready()
        while True:
            candidate = left.pop(0)
            # Some servers drop what does not fit, in silence.
            if failures and request.tokens > await candidate.provider.window():
                failure = ProviderError("too_long", "the conversation is longer than its window")
            else:
                try:
                    self._serving = candidate
                    return await self._insist(candidate, request, hearing, is_last=not left)
                except ProviderError as error:
                    failure, left = error, self._left_after(error, candidate, left)
            failures.append(f"{candidate.name}: {failure}")
            if not left:
                raise ProviderError(failure.kind, "; ".join(failures)) from failure
            self._note(f"{failures[-1]}. Trying {left[0].name}.")

    def _ready(self) -> list[Candidate]:
        """If all are cooling, the user may just have paid, so to try is better than to refuse."""
        now, until = self._cooling.now(), self._cooling.until
        return [each for each in self._candidates if until.get(each.account, now) <= now] or [
            *self._candidates
        ]

    def _left_after(self, error: ProviderError, failed: Candidate, left: list[Candidate]) -> list[Candidate]:
        if error.kind == "account":
            self._cooling.until[failed.account] = self._cooling.now() + COOLING_SECONDS
        if self._has_content or error.kind in _FOR_THE_REQUEST:
            return []
        return [each for each in left if error.kind == "account" or each.vendor != failed.vendor]

    async def _insist(self, candidate: Candidate, request: Request, hear: Hear, *, is_last: bool) -> Replied:
        pauses = iter(PAUSES)
        while True:
            try:
                reply = await candidate.provider.reply(request, hear)
            except ProviderError as error:
                # With nobody to move on to, a short rate limit is worth waiting out.
                may_pass = error.kind in ("network", "server") or (is_last and error.wait is not None)
                pause = next(pauses, None)
                if self._has_content or not may_pass or pause is None or (error.wait or 0) > MAX_WAIT_SECONDS:
                    raise
                pause = max(pause, error.wait or 0)
                self._note(f"{candidate.name}: {error}. Trying again in {pause:g} s.")
                await self._cooling.sleep(pause)
            else:
                self._cooling.until.pop(candidate.account, None)
                return replace(reply, endpoint=candidate.endpoint)
