"""The nice value and resource limits that a child takes from its agent, and not from the service."""

import os
import resource
from contextlib import suppress
from typing import NamedTuple

_RESOURCES = sorted({value for name, value in vars(resource).items() if name.startswith("RLIMIT_")})
_AMPLE = {
    **dict.fromkeys(
        (resource.RLIMIT_AS, resource.RLIMIT_CPU, resource.RLIMIT_DATA, resource.RLIMIT_FSIZE), 1 << 62
    ),
    resource.RLIMIT_NOFILE: 1 << 16,
    resource.RLIMIT_NPROC: 1 << 13,
    resource.RLIMIT_STACK: 1 << 25,
}
"""Logins on one machine differ in their hard limits, which above these matters to no script."""


class Inherited(NamedTuple):
    nice: int
    limits: list[tuple[int, int, int]]
    """Each resource with its soft and its hard limit."""

    @classmethod
    def of_this_process(cls) -> "Inherited":
        return cls(os.nice(0), [(each, *resource.getrlimit(each)) for each in _RESOURCES])

    def can_pass_on(self, wanted: "Inherited") -> bool:
        """A process can raise its nice value and lower its hard limits, but never the reverse."""
        own = {which: hard for which, _, hard in self.limits}
        needed = ((own[which], _AMPLE[which], hard) for which, _, hard in wanted.limits if which in _AMPLE)
        return self.nice <= wanted.nice and not any(
            0 <= has < (ample if hard < 0 else min(ample, hard)) for has, ample, hard in needed
        )


def lift_soft_limits() -> None:
    """The service is not bound by those of the client that has happened to start it."""
    for which in (resource.RLIMIT_AS, resource.RLIMIT_CPU, resource.RLIMIT_DATA, resource.RLIMIT_FSIZE):
        with suppress(OSError, ValueError):
            resource.setrlimit(which, (resource.getrlimit(which)[1],) * 2)
