"""Record a change to a text, so that it can be undone after the text has changed elsewhere."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

CONTEXT = 60


@dataclass(frozen=True, repr=False)
class TextEdit:
    at: int
    old: str
    new: str
    context: str
    """This text came just before the change."""

    @classmethod
    def between(cls, before: str, after: str) -> "TextEdit":
        at = _common_length(before, after)
        rest = _common_length(before[at:][::-1], after[at:][::-1])
        old, new = before[at : len(before) - rest], after[at : len(after) - rest]
        return cls(at, old, new, before[max(at - CONTEXT, 0) : at])

    def undone(self, text: str) -> Iterator[str]:
        """Yield `text` with the change undone at each likely place. The caller checks which one is right."""
        sought, start = self.context + self.new, self.at - len(self.context)
        for found in (text.find(sought, start), text.rfind(sought, 0, start + len(sought))):
            if found >= 0:
                yield text[: found + len(self.context)] + self.old + text[found + len(sought) :]


def _common_length(first: str, second: str) -> int:
    lengths = range(1, min(len(first), len(second)) + 1)
    return bisect_left(lengths, True, key=lambda length: first[:length] != second[:length])
