"""The far side's hints on a failed command, which quote paths from an output that it cannot fully mask."""

from collections.abc import Sequence
from dataclasses import dataclass

from orkas_host.base.excerpts import Excerpt

_LEFT_OUT = "Confinement: the sandbox may have refused a path, which is not named since it may hold a secret."


@dataclass(frozen=True)
class FailureHints:
    lines: Sequence[str] = ()
    output: Sequence[Excerpt] = ()
    """The hints were made from this."""

    def safe_to_show(self) -> list[Excerpt]:
        """If the output holds a secret, a path may hold it cut or normalised, so that no mask would fit."""
        has_secret = any(each.masked() != each for each in self.output)
        lines = (_LEFT_OUT if has_secret and "/" in line else line for line in self.lines)
        return [*map(Excerpt, dict.fromkeys(lines))]
