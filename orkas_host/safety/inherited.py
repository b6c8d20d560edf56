"""The nice value and resource limits that a child takes from its agent, and not from the service."""

import os
import resource
from typing import NamedTuple

_RESOURCES = sorted({value for name, value in vars(resource).items() if name.startswith("RLIMIT_")})


class Inherited(NamedTuple):
    nice: int
    limits: list[tuple[int, int, int]]
    """Each resource with its soft and its hard limit."""

    @classmethod
    def of_this_process(cls) -> "Inherited":
        return cls(os.nice(0), [(each, *resource.getrlimit(each)) for each in _RESOURCES])

    def can_pass_on(self, wanted: "Inherited") -> bool:
        """A process can raise its nice value and lower its hard limits, but never the reverse."""
        pairs = zip(self.limits, wanted.limits, strict=False)
        return self.nice <= wanted.nice and all(own[2] < 0 or 0 <= other[2] <= own[2] for own, other in pairs)
