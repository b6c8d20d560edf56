"""A part of a text with what surrounds it, so that a secret which the cut divides can still be masked."""

from collections.abc import Iterable
from dataclasses import dataclass

from orkas_host.base.masking import also_masking, masked_parts, unfinished_secret
from orkas_host.base.secret_table import CUT_MARGIN, Secret


@dataclass(frozen=True)
class Excerpt:
    text: str
    before: str = ""
    after: str = ""

    @classmethod
    def of(cls, whole: str, start: int, stop: int) -> "Excerpt":
        before, after = whole[max(start - CUT_MARGIN, 0) : start], whole[stop : stop + CUT_MARGIN]
        return cls(whole[start:stop], before, after)

    def masked(self) -> "Excerpt":
        whole = self.before + self.text + self.after
        before, text, after = masked_parts(whole, len(self.before), len(whole) - len(self.after))
        return Excerpt(text, before, after)

    def masked_with_last_lines(self) -> "Excerpt":
        """Also mask last lines that start a secret, since another machine's job may be printing it still."""
        whole = self.before + self.text + self.after
        ending = whole[unfinished_secret(whole) :] if whole.endswith("\n") else ""
        with also_masking([Secret(ending)]):
            return self.masked()


def join_masked(excerpts: Iterable[Excerpt]) -> str:
    """Return the excerpts as the lines of one text, without their surroundings."""
    return "\n".join(each.masked().text for each in excerpts)
