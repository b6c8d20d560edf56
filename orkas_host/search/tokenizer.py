"""Turning text into what FTS5 can match.

Its tokenizer splits at spaces, which Chinese and Japanese do not use. Runs in those scripts are
indexed as single characters and as overlapping pairs, so that a word of any length is found.
"""

import re
import unicodedata
from itertools import pairwise

MAX_TERMS = 500

# Common in requests and rare in skills, so BM25 would take them for the words that matter most.
_PERSONAL = frozenset({"i", "me", "my", "our", "please", "us", "we"})
_PIECE = 512
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U0003134f]+")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_WORD = re.compile(r"[^\W_](?:[^\W_]|[\u0300-\u036f])*+")
"""FTS5 does not split at a combining accent, such as the dot that lowering leaves of a Turkish capital I."""


def indexable(text: str) -> str:
    return _UNSPACED.sub(lambda run: f" {' '.join([*run[0], *_pairs(run[0])])} ", _folded(text))


def words_in_name(name: str) -> str:
    """`createPullRequest` as it is, and as three words."""
    return f"{name} {_HUMP.sub(' ', name)}" if _HUMP.search(name) else name


def terms_of(query: str) -> list[str]:
    """The distinct words of `query`, each quoted, so that nothing in it is an operator."""
    spaced = _UNSPACED.sub(lambda run: f" {' '.join(_pairs(run[0]) or [run[0]])} ", _folded(query))
    words = list(dict.fromkeys(_WORD.findall(spaced.lower())))
    return [f'"{word}"' for word in [word for word in words if word not in _PERSONAL] or words][:MAX_TERMS]


def _folded(text: str) -> str:
    """In pieces, since normalising takes quadratic time in a run of combining marks."""
    return "".join(
        unicodedata.normalize("NFKC", text[at : at + _PIECE]) for at in range(0, len(text), _PIECE)
    )


def _pairs(run: str) -> list[str]:
    return [first + second for first, second in pairwise(run)]
