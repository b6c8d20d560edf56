"""Turn text into what FTS5 can match.

Its tokenizer splits at spaces, which Chinese and Japanese do not use. Runs in those scripts are
indexed as single characters and as overlapping pairs, so that a word of any length is found.
"""

import re
import unicodedata
from itertools import pairwise

MAX_TERMS = 500

# These are common in requests and rare in skills, so BM25 would take them for the words that matter most.
_STOP_WORDS = frozenset({"i", "me", "my", "our", "please", "us", "we"})
_CHUNK = 512
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U0003134f]+")
_CAMEL_CASE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_WORD = re.compile(r"[^\W_](?:[^\W_]|[\u0300-\u036f])*+")
"""FTS5 does not split at a combining accent, such as the dot that lowering leaves of a Turkish capital I."""


def indexable(text: str) -> str:
    return _UNSPACED.sub(lambda run: f" {' '.join([*run[0], *_pairs(run[0])])} ", _normalised(text))


def words_in_name(name: str) -> str:
    """Return a name such as `createPullRequest` both as it is and as separate words."""
    return f"{name} {_CAMEL_CASE.sub(' ', name)}" if _CAMEL_CASE.search(name) else name


def terms_of(query: str) -> list[str]:
    """Return the distinct words of `query`, each quoted, so that nothing in it is an operator."""
    spaced = _UNSPACED.sub(lambda run: f" {' '.join(_pairs(run[0]) or [run[0]])} ", _normalised(query))
    words = list(dict.fromkeys(_WORD.findall(spaced.lower())))
    return [f'"{word}"' for word in [word for word in words if word not in _STOP_WORDS] or words][:MAX_TERMS]


def _normalised(text: str) -> str:
    """Normalise `text` in chunks, since that takes quadratic time in a run of combining marks."""
    chunks = (text[at : at + _CHUNK] for at in range(0, len(text), _CHUNK))
    return "".join(unicodedata.normalize("NFKC", chunk) for chunk in chunks)


def _pairs(run: str) -> list[str]:
    return [first + second for first, second in pairwise(run)]
