"""What gives vectors, and how long a search may wait for them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

Vector = Sequence[float]
Report = Callable[[str, int, int], None]
"""Is told what is being done, how much of it is, and how much there is."""


class EmbeddingError(Exception):
    """The search goes on by words alone. The message is for the user."""


class Embedder(Protocol):
    @property
    def name(self) -> str:
        """Vectors that were made under another name are made anew."""

    def embed(self, texts: Sequence[str]) -> Sequence[Vector | None]:
        """None for a text that the model cannot read, as in a script that it does not know."""


@dataclass(frozen=True)
class SearchOptions:
    """What one search has."""

    embedder: Embedder | None = None
    seconds: float = math.inf
    """For each kind of work on the index. What is left is done by later searches."""
    report: Report = lambda _work, _done, _total: None
    warnings: list[str] = field(default_factory=list)
    """On why its results may be worse than they could be."""
