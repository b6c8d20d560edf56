"""The nice value and resource limits that a child takes from its agent, and not from the service."""

import os
import resource
from contextlib import suppress
from typing import NamedTuple

_RESOURCES = sorted({value for name, value in vars(resource).items() if name.startswith("RLIMIT_")})
_BINDING = (resource.RLIMIT_AS, resource.RLIMIT_CPU, resource.RLIMIT_DATA, resource.RLIMIT_FSIZE)
"""These are unlimited unless somebody has set them."""
_AMPLE = {
    **dict.fromkeys(_BINDING, 1 << 62),
    resource.RLIMIT_NOFILE: 1 << 16,
    resource.RLIMIT_NPROC: 1 << 13,
    resource.RLIMIT_STACK: 1 << 25,
}
"""Limits above these count as equal, since logins differ in their hard limits and no script minds."""


class InheritedLimits(NamedTuple):
    nice: int
    limits: list[tuple[int, int, int]]
    """Each entry is a resource with its soft and its hard limit."""

    @classmethod
    def current(cls) -> "InheritedLimits":
        return cls(os.nice(0), [(each, *resource.getrlimit(each)) for each in _RESOURCES])

    def as_key(self) -> tuple[int, ...]:
        """Return what matters to a shared server. Agents' runtimes each set their own soft `ulimit -n`."""
        limits = ((which, soft if which in _BINDING else hard) for which, soft, hard in self.limits)
        return self.nice, *(_at_most_ample(which, limit) for which, limit in limits if which in _AMPLE)

    def can_pass_on(self, wanted: "InheritedLimits") -> bool:
        """Return whether a child can get `wanted`. A nice value can only rise, and a hard limit only fall."""
        own = {which: hard for which, _, hard in self.limits}
        return self.nice <= wanted.nice and all(
            _at_most_ample(which, own[which]) >= _at_most_ample(which, hard)
            for which, _, hard in wanted.limits
            if which in _AMPLE
        )


def _at_most_ample(which: int, limit: int) -> int:
    """Cap a limit at the ample value. A negative limit is infinite."""
    return _AMPLE[which] if limit < 0 else min(limit, _AMPLE[which])


def lift_soft_limits() -> None:
    """Free the service from the soft limits of the client that happened to start it."""
    for which in _BINDING:
        with suppress(OSError, ValueError):
            resource.setrlimit(which, (resource.getrlimit(which)[1],) * 2)
