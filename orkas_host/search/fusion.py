"""Merge the ranking by words with the ranking by meaning.

Scores are merged and not ranks, since a rank hides whether a match is far ahead or one of many alike.
"""

from collections.abc import Container

from orkas_host.search.ranking import Scores

FUSED_ROWS = 30
"""This many of each ranking's best rows are merged."""
MIN_SIMILARITY = 0.15
"""A row that matches no word needs this, because something is always nearest, even to nonsense."""


def fuse(
    by_words: Scores, by_meaning: Scores, share: float, *, complete: Container[int], embedded: Container[int]
) -> list[int]:
    """Return the rows of both rankings, best first. `share` is the part of a score that meaning has.

    The `complete` rows hold every distinctive word. Their score by words is added once more, so that
    a name or a code which means nothing to the model is still found. Words alone score a row that is
    not `embedded`.
    """
    words, meaning = _scaled(by_words), _scaled(by_meaning)
    scores = {
        row: score * ((1 - share if row in embedded else 1) + (1 if row in complete else 0))
        for row, score in words.items()
    }
    for row, score in meaning.items():
        if row in words or by_meaning[row] >= MIN_SIMILARITY:
            scores[row] = scores.get(row, 0) + share * score
    return sorted(scores, key=scores.__getitem__, reverse=True)


def _scaled(scores: Scores) -> Scores:
    """Scale the best to 1 and the last of a full ranking to 0, since each model has a range of its own."""
    best = max(scores.values(), default=0)
    last = min(scores.values()) if len(scores) == FUSED_ROWS else 0
    if best <= last:
        return dict.fromkeys(scores, 1 if best > 0 else 0)
    return {row: max(score - last, 0) / (best - last) for row, score in scores.items()}
