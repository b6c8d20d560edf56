"""Shortening skills' descriptions to the words that tell them apart."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from orkas_host.base.text import shorten

MAX_READ = 1_000
HALF_WEIGHT_AT = 25
"""A word this far into a description counts half, since authors say first what matters most."""

_OPENING = re.compile(
    r"(?:(?:this skill (?:should|must|can) be used|(?:you (?:must|should) |always )?"
    r"(?:use|invoke|activate|load|trigger)(?: this(?: skill)?| it)?) "
    r"(?:when(?:ever)?|any ?time|if|for|to)\b|this skill\b)\s*"
    r"(?:(?:the |a )?(?:users?|you) (?:wants?|asks?|needs?|requests?|mentions?|have|has)\b"
    r"(?: to\b| for\b)?\s*)?",
    re.IGNORECASE,
)
_EXCLUSION = re.compile(
    r"\b(?:do not|don't|not for|not when|never|skip (?:when|if|for|only)|rather than|instead of)\b"
    r".*?(?:[.;](?=\s|$)|$)",
    re.IGNORECASE,
)
_WORD = re.compile(r"(?<!\w)\.?\w+(?:['\u2019./+-]\w+)*[+#]*")
_ENDING = re.compile(r"(?:ations?|ions?|ing|ies|ed|es|s|e|y)$")
_FILLER = """
    a about across after all also always an and any anything are as ask asked asks at based be been before
    being best both but by can comprehensive could covers do does e.g each either else especially etc even
    every existing file files for from get guidance guide has have having help helps how i i.e if in include
    includes including input into invoke involved involves involving is it its just kind kinds like make may
    me means mention mentions more most multiple must my need needed needs new no not of on one only or
    other our out output over primary provide provides related request requests require requires say says
    set should similar skill skills so some something sort specific such suite support supports task tasks
    than that the their them then there these they this those through time to tool toolkit tools trigger
    triggers up use used user user's users uses using utilities various via want wants was way we what when
    whenever where whether which while who will with within without work working would you your
"""
_FILLER_WORDS = frozenset(_FILLER.split())


@dataclass(frozen=True)
class _Keyword:
    text: str
    start: int
    stem: str


class Abridger:
    """Weighs each description's words against those of the others."""

    def __init__(self, descriptions: Sequence[str]) -> None:
        self._count = len(descriptions)
        stems = ({word.stem for word in _words_of(_gist(description))} for description in descriptions)
        self._document_counts = Counter(chain.from_iterable(stems))

    def abridge(self, name: str, description: str, width: int) -> str:
        """Return the description if it fits, and else its most telling words in their own order."""
        if len(whole := _without_opening(description)) <= width:
            return whole
        text, chosen, line = _gist(description), list[_Keyword](), ""
        for word in self._ranked(_words_of(text), name):
            if len(longer := _joined(text, [*chosen, word])) <= width:
                chosen, line = [*chosen, word], longer
            elif len(line) > width * 0.7:
                break
        # A language without spaces has no words that are short enough to choose among.
        return line if len(line) > width // 3 else shorten(whole, width)

    def _ranked(self, words: Sequence[_Keyword], name: str) -> list[_Keyword]:
        """Rank the words, most telling first. Those of the skill's name are shown anyway, and left out."""
        known = {_stem(part) for part in (name, *re.split("[-:]", name))}
        repeats = Counter(word.stem for word in words)
        weights: dict[_Keyword, float] = {}
        for position, word in enumerate(words):
            if word.stem not in known:
                known.add(word.stem)
                rarity = math.log(1 + self._count / self._document_counts[word.stem])
                emphasis = 1 + math.log(repeats[word.stem]) / 2 + (0.5 if _is_proper(word) else 0)
                weights[word] = rarity * emphasis / (1 + position / HALF_WEIGHT_AT)
        return sorted(weights, key=lambda word: -weights[word])


def _without_opening(description: str) -> str:
    opening = _OPENING.match(description)
    return description[opening.end() :] or description if opening else description


def _gist(description: str) -> str:
    """Drop the sentences on what a skill does not do, since their words alone would say the opposite."""
    return _EXCLUSION.sub(";", _without_opening(description[:MAX_READ]))


def _words_of(text: str) -> list[_Keyword]:
    return [
        _Keyword(match[0], match.start(), _stem(match[0]))
        for match in _WORD.finditer(text)
        if match[0].lower() not in _FILLER_WORDS and not match[0].isdecimal()
    ]


def _stem(word: str) -> str:
    word = word.lower().lstrip(".")
    return word[:3] + _ENDING.sub("", word[3:])


def _is_proper(word: _Keyword) -> bool:
    """Return whether a word is a file type or a product's name, which a task most likely mentions."""
    rest = word.text[1:]
    has_capital = any(map(str.isupper, word.text if word.start else rest))
    return bool(rest) and (has_capital or word.text.startswith("."))


def _joined(text: str, words: Sequence[_Keyword]) -> str:
    """Join the words with commas, but keep neighbours together as a phrase."""
    line, end = "", 0
    for word in sorted(words, key=lambda word: word.start):
        separator = " " if text[end : word.start] == " " else ", "
        line, end = f"{line}{separator}{word.text}" if line else word.text, word.start + len(word.text)
    return line
