"""Unquote and expand a shell word, as far as that is possible without running anything."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from orkas_host.safety.shell_risk.risks import TooComplexError

MAX_ALTERNATIVES = 256

_PATTERN = re.compile(r"[*?]|\[[^\[]*\]|\{[^{]*(,|\.\.)")
_BRACES = re.compile(r"(?<!\$)\{([^{},]*,[^{}]*)\}")
_C_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8}|[0-7]{1,3}|c.|.)", re.S)
_C_LETTERS = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))
_FOLDER = re.compile(r"\$(HOME|PWD|TMPDIR|\{(HOME|PWD|TMPDIR)\}|\(pwd\))")


class Word(NamedTuple):
    text: str
    """The text has no quotes and escapes. Expansions stay as they were written."""
    is_literal: bool = True
    can_split: bool = False
    """This is true if the word may turn into several."""
    bare: str = ""
    """These are the word's characters that no quote protects."""

    @property
    def has_substitution(self) -> bool:
        return not self.is_literal and bool(re.search(r"\$\((?!\(|pwd\))|`|<\(", self.text))

    def part(self, text: str) -> "Word":
        return self._replace(text=text)


def unquoted(source: str) -> Word:
    return Word(unescaped(source, "."), bare=re.sub(r"(?s)\\.", "", source))


def unescaped(source: str, escapable: str = r'[$`"\\\n]') -> str:
    return re.sub(rf"(?s)\\({escapable})", lambda match: match[1].strip("\n"), source)


def expansion(source: str, is_quoted: bool) -> Word:
    is_one = "@" not in source if is_quoted else bool(_FOLDER.fullmatch(source))
    return Word(source, is_literal=False, can_split=not is_one)


def c_string(source: str) -> Word:
    """Decode a `$'...'` string, which ends at a zero byte."""
    return Word(_C_ESCAPE.sub(lambda match: _c_character(match[1]), source[2:-1]).partition("\0")[0])


def _c_character(escape: str) -> str:
    if escape[0] in "01234567":
        return chr(int(escape, 8) % 256)
    if len(escape) == 1:
        return _C_LETTERS.get(escape, f"\\{escape}")
    code = ord(escape[1]) % 32 if escape[0] == "c" else int(escape[1:], 16)
    return chr(code) if code < 0xD800 else "\ufffd"


def join_pieces(pieces: Iterable[Word]) -> list[Word]:
    """Return the word that the pieces form, or several words if it contains `{a,b}`."""
    texts, literals, splits, bares = zip(*pieces, strict=True)
    text, bare = "".join(texts), "".join(bares)
    is_pattern = bool(_PATTERN.search(bare))
    is_literal = all(literals) and not is_pattern and not bare.startswith("~")
    texts = _expand_braces(text) if "{" in bare and "," in bare else (text,)
    return [Word(each, is_literal, any(splits) or is_pattern, bare) for each in texts]


def _expand_braces(text: str) -> tuple[str, ...]:
    done, stack = [], [text]
    while stack:
        if match := _BRACES.search(text := stack.pop()):
            choices = match[1].split(",", MAX_ALTERNATIVES)[::-1]
            stack += [text[: match.start()] + choice + text[match.end() :] for choice in choices]
        else:
            done.append(text)
        if len(done) + len(stack) > MAX_ALTERNATIVES:
            raise TooComplexError
    return tuple(done)
