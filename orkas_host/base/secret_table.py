"""Find known secrets in a text, however a program has spelled them."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, quote_plus, unquote

MASK = "[secret]"
MIN_LENGTH = 6
"""A shorter value would turn up by chance, inside words and numbers that have nothing to do with it."""
MIN_TOKEN_LENGTH = 4
"""A shorter one would turn up by chance even as a word or a number of its own."""
MAX_CONTEXT = 300
"""A value's name is looked for in this many characters before it."""
CUT_MARGIN = 4096
"""This much is looked at beside a cut, for a secret that the cut may divide."""

Span = tuple[int, int]

_MIN_LINE = 20
_MANY_SPELLINGS = 300
"""With more spellings, it is quicker to go through the text once than to search it for each."""
_SEPARATORS = " \t\r\n\"'`\\=:,>]|"
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_ESCAPE_BEFORE = re.compile(r"(\\[nrt]|%[0-9A-Fa-f]{2}|\x1b\[[\d;]*[mK])\Z")
_JOINED_BEFORE = re.compile(r"(?<=[A-Za-z0-9])|(?<=\d\.)(?=\d)")
_LOCAL_LINK = re.compile(r"http://(localhost|127\.0\.0\.1):\d+/[^\s\"]*[?&#]\w+=\Z")
_JOINED_AFTER = re.compile(r"[A-Za-z0-9]")


class Secret(NamedTuple):
    value: str
    as_token: bool = False
    """If this is set, the value is masked only as a word or a number of its own."""
    after_name: str = ""
    """If this is set, the value is masked only where it follows this name."""
    opens_a_local_page: bool = False
    """If this is set, the value stays in a link to this machine, which would not open without it."""


def user_secret(name: str, value: str) -> Secret:
    """Return the widest masking that a value's length allows, for one that the user has called a secret."""
    length = len(value.strip())
    return Secret(value, length < MIN_LENGTH, name if length < MIN_TOKEN_LENGTH else "")


class SecretTable:
    def __init__(self, secrets: Iterable[Secret]) -> None:
        self.secrets = [*secrets]
        self.named: set[tuple[str, str]] = set()
        self._by_spelling: dict[str, list[Secret]] = defaultdict(list)
        self._by_prefix: dict[str, list[str]] = defaultdict(list)
        for secret in self.secrets:
            if secret.after_name:
                self.named.add((secret.after_name, secret.value))
            for spelling in _spellings(secret):
                self._by_spelling[spelling].append(secret)
        for spelling in self._by_spelling:
            self._by_prefix[spelling[:MIN_LENGTH]].append(spelling)
        self._short = [each for each in self._by_spelling if len(each) < MIN_LENGTH]

    def spans(self, text: str) -> Iterator[Span]:
        for spelling in self._present_in(text):
            secrets, start = self._by_spelling[spelling], text.find(spelling)
            is_always_secret = spelling not in MASK and any(each == Secret(each.value) for each in secrets)
            while start >= 0:
                end = start + len(spelling)
                is_secret = is_always_secret or any(_is_secret_at(each, text, start, end) for each in secrets)
                if is_secret:
                    yield start, end
                start = text.find(spelling, end if is_secret else start + 1)

    def secrets_in(self, text: str) -> Iterator[Secret]:
        return (secret for spelling in self._present_in(text) for secret in self._by_spelling[spelling])

    def unfinished_from(self, text: str) -> int:
        """Return where an ending starts that more text could make a secret, or show to be none."""
        cut = len(text)
        for spelling, secrets in self._by_spelling.items():
            needs_next = all(each.as_token or each.after_name for each in secrets)
            at = max(len(text) - len(spelling) + (0 if needs_next else 1), 0)
            while (at := text.find(spelling[0], at, cut)) >= 0 and not spelling.startswith(text[at:]):
                at += 1
            cut = at if at >= 0 else cut
        return cut

    def _present_in(self, text: str) -> list[str]:
        candidates: Iterable[str] = self._by_spelling
        if len(self._by_spelling) > _MANY_SPELLINGS:
            pieces = (text[at : at + MIN_LENGTH] for at in range(len(text) - MIN_LENGTH + 1))
            prefixes = set(filter(self._by_prefix.__contains__, pieces))
            candidates = [*self._short, *(each for prefix in prefixes for each in self._by_prefix[prefix])]
        return [each for each in candidates if each in text]


def _is_secret_at(secret: Secret, text: str, start: int, end: int) -> bool:
    if MASK in text[max(end - len(MASK), 0) : start + len(MASK)]:
        return False
    before = text[max(start - MAX_CONTEXT, 0) : start]
    if secret.opens_a_local_page and _LOCAL_LINK.search(before):
        return False
    if not (secret.as_token or secret.after_name):
        return True
    if _JOINED_AFTER.match(text, end):
        return False
    if _JOINED_BEFORE.match(text, start) and not _ESCAPE_BEFORE.search(before[-20:]):
        return False
    return not secret.after_name or _COLOUR.sub("", before).rstrip(_SEPARATORS).endswith(secret.after_name)


@lru_cache(maxsize=1 << 15)
def _spellings(secret: Secret) -> frozenset[str]:
    """Return a secret as programs print it: plain, in JSON, a URL or a traceback, or line by line."""
    value = secret.value.strip()
    shortest = 1 if secret.after_name else MIN_TOKEN_LENGTH if secret.as_token else MIN_LENGTH
    if len(value) < shortest:
        return frozenset()
    data = value.encode(errors="backslashreplace")
    spellings = [value, data.decode(), repr(value)[1:-1], value.replace("\n", "\r\n")]
    spellings += [value.replace("\r\n", "\n")]
    spellings += [unquote(value), quote(data, safe=""), quote_plus(data)]
    spellings += [json.dumps(value, ensure_ascii=escaping)[1:-1] for escaping in (True, False)]
    lines = map(str.strip, value.splitlines())
    spellings += [line for line in lines if len(line) >= _MIN_LINE and not line.startswith("-----")]
    return frozenset(piece for each in spellings if len(each) >= shortest for piece in _with_pieces(each))


def _with_pieces(spelling: str) -> list[str]:
    """A long secret is also known in pieces, each of which fits in the margin beside a cut."""
    if len(spelling) <= CUT_MARGIN:
        return [spelling]
    starts = range(0, len(spelling) - CUT_MARGIN, CUT_MARGIN)
    return [spelling, *(spelling[at : at + CUT_MARGIN] for at in starts), spelling[-CUT_MARGIN:]]
