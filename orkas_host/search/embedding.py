"""These types say what makes a search's vectors, and how long the search may wait for them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

Vector = Sequence[float]
IndexingProgress = Callable[[str, int, int], None]
"""This takes the name of the work, the amount that is done, and the total."""


class EmbeddingError(Exception):
    """The search goes on by words alone. The message is for the user."""


class Embedder(Protocol):
    @property
    def name(self) -> str:
        """Vectors that were made under another name are made anew."""

    def embed(self, texts: Sequence[str]) -> Sequence[Vector | None]:
        """Return a vector for each text, or None where the model does not know the text's script."""


@dataclass(frozen=True)
class SearchOptions:
    embedder: Embedder | None = None
    seconds: float = math.inf
    """Each kind of work on the index may take this long. Later searches do what is left."""
    report_progress: IndexingProgress = lambda _work, _done, _total: None
    warnings: list[str] = field(default_factory=list)
    """The search adds to these when its results may be worse than they could be."""
