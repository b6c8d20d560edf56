"""What the user's settings for pip, uv and npm become for a step of a build."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class StepOptions:
    variables: Mapping[str, str] = field(default_factory=dict)
    readable: Sequence[str] = ()
    secrets: Sequence[str] = field(default=(), repr=False)
    options: Sequence[str] = ()
