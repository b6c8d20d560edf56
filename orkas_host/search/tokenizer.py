"""Turn text into what FTS5 can match.

Its tokenizer splits at spaces, which Chinese and Japanese do not use. Runs in those scripts are
indexed as single characters and as overlapping pairs, so that a word of any length is found.
"""

import re
import unicodedata
from itertools import pairwise

MAX_TERMS = 500
MAX_KEYWORDS_ONLY = 2
"""A query of so few words is no sentence, and each counts, as in `can bus` or `t test`."""

# These are common in requests and rare in descriptions, so BM25 would take them for what matters most.
# Words that tell actions apart, such as on and off, up and down, or before and after, are not among them.
_STOP_WORDS = frozenset(
    """
    a an the this that these those some any such other i me my myself we us our ours you your yours he him his
    she her hers it its they them their theirs am is are was were be been being do does did doing have has had
    having can could should will would what which who whom when where why how and or but if so than then
    because as at about by for from in into of to with there here also just too very s t d m ll re ve
    please hi hello hey thanks thank want need
    """.split()  # noqa: SIM905
)
_CHUNK = 512
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U0003134f]+")
_CAMEL_CASE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ACRONYM = re.compile(r"\b[A-Z]{2,}\b")
_WORD = re.compile(r"[^\W_](?:[^\W_]|[\u0300-\u036f])*+")
"""FTS5 does not split at a combining accent, such as the dot that lowering leaves of a Turkish capital I."""


def indexable(text: str) -> str:
    return _UNSPACED.sub(lambda run: f" {' '.join([*run[0], *_pairs(run[0])])} ", _normalised(text))


def split_name(name: str) -> str:
    """Return a name such as `getHTTPStatus` or `pull_request` as separate words."""
    return re.sub(r"[-_]+", " ", _CAMEL_CASE.sub(" ", name))


def with_split_names(text: str) -> str:
    """Return `text`, and after it the separate words of each name in it such as `createPullRequest`."""
    return " ".join([text, *(split_name(word) for word in _WORD.findall(text) if _CAMEL_CASE.search(word))])


def terms_of(query: str) -> list[str]:
    """Return the distinct words of `query`, each quoted, so that nothing in it is an operator."""
    spaced = _UNSPACED.sub(lambda run: f" {' '.join(_pairs(run[0]) or [run[0]])} ", _normalised(query))
    words = list(dict.fromkeys(_WORD.findall(spaced.lower())))
    acronyms = () if spaced.isupper() and len(words) > MAX_KEYWORDS_ONLY + 1 else _ACRONYM.findall(spaced)
    ignored = _STOP_WORDS.difference(map(str.lower, acronyms))
    kept = words if len(words) <= MAX_KEYWORDS_ONLY else [word for word in words if word not in ignored]
    return [f'"{word}"' for word in kept or words][:MAX_TERMS]


def _normalised(text: str) -> str:
    """Normalise `text` in chunks, since that takes quadratic time in a run of combining marks."""
    chunks = (text[at : at + _CHUNK] for at in range(0, len(text), _CHUNK))
    return "".join(unicodedata.normalize("NFKC", chunk) for chunk in chunks)


def _pairs(run: str) -> list[str]:
    return [first + second for first, second in pairwise(run)]
