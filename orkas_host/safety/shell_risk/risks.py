"""Define the risks for which the user is asked before a command runs."""

import time
from dataclasses import dataclass
from typing import Literal

Kind = Literal["destructive", "publish", "exfiltration", "privilege", "sensitive-path", "unknown"]
"""The kinds are in order, with the most severe first."""


@dataclass(frozen=True)
class Risk:
    kind: Kind
    reason: str
    """This completes "This command ...". It never quotes the command, so it is safe to show and to log."""


UNREADABLE = Risk("unknown", "has syntax that could not be read")
COMPUTED = Risk("unknown", "decides what to run only as it runs")
TOO_COMPLEX = Risk("unknown", "is too long or too deeply nested to read")


class TooComplexError(Exception):
    pass


class TimeBudget:
    """This limits the processor time of one classification. Only the current thread's work counts."""

    def __init__(self, seconds: float) -> None:
        self._end = time.thread_time() + seconds

    @property
    def is_spent(self) -> bool:
        return time.thread_time() > self._end

    def check(self) -> None:
        if self.is_spent:
            raise TooComplexError
