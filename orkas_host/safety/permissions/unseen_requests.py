"""Keep the requests whose calls have returned because nobody saw them, until the agent repeats the call."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import IO

from orkas_host.engine.tools import Decision
from orkas_host.safety.permissions.approval_request import ApprovalRequest
from orkas_host.safety.permissions.approvals import read_decision
from orkas_host.safety.process.tree import readable


@dataclass(frozen=True)
class PostedRequest:
    request: ApprovalRequest
    answers: IO[bytes]
    cleanup: ExitStack
    """Closing this withdraws the request."""


class UnseenRequests:
    """A key stands for a call with all that its request has shown."""

    def __init__(self) -> None:
        self._by_key: dict[str, PostedRequest] = {}

    def __len__(self) -> int:
        return len(self._by_key)

    def keep(self, key: str, posted: PostedRequest) -> None:
        if key not in self._by_key:
            self._by_key[key] = replace(posted, cleanup=posted.cleanup.pop_all())

    def take(self, key: str) -> PostedRequest | None:
        return self._by_key.pop(key, None)

    def take_answer(self, key: str) -> Decision | None:
        """Return a "once" or a denial. A lasting answer holds by its grant alone, which may be revoked."""
        for expired in [each for each, posted in self._by_key.items() if posted.request.has_expired]:
            self._by_key.pop(expired).cleanup.close()
        if key not in self._by_key or not readable([self._by_key[key].answers], 0):
            return None
        with (posted := self._by_key.pop(key)).cleanup:
            decision = read_decision(posted.answers)
        return decision if decision.by.endswith("once") or not decision.allowed else None

    def close(self) -> None:
        while self._by_key:
            self._by_key.popitem()[1].cleanup.close()
