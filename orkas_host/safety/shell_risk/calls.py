"""Define what is found in a script: calls of programs, nested scripts, and words that may be paths."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from orkas_host.safety.shell_risk.risks import Risk
from orkas_host.safety.shell_risk.words import Word

UNKNOWN_ARGS = Word("", is_literal=False, can_split=True)
"""This word stands for the arguments that a program such as xargs adds."""


class Arguments(NamedTuple):
    options: list[tuple[str, Word]]
    operands: list[Word]

    def values(self, flags: str) -> list[Word]:
        wanted = flags.split()
        return [value for flag, value in self.options if flag in wanted]

    def has(self, flags: str) -> bool:
        """Return whether any of `flags` is given. Most programs take `--har` for `--hard`, so that counts."""
        given = {flag for flag, _ in self.options}
        shortened = tuple(flag for flag in given if len(flag) > 3)
        return any(flag in given or flag.startswith(shortened) for flag in flags.split())


@dataclass(frozen=True)
class ProgramCall:
    words: Sequence[Word]
    stdin: Word | None = None
    """This is the text of the call's here-document or here-string."""

    @property
    def name(self) -> str:
        """Return the program's name in lower case, since on macOS RM is rm."""
        return self.words[0].text.rpartition("/")[2].lower()

    @property
    def args(self) -> list[str]:
        return [word.text for word in self.words[1:]]

    @property
    def has_known_name(self) -> bool:
        """Return whether the program's name is known, even if its folder is not."""
        first = self.words[0]
        if first.is_literal:
            return "{}" not in self.name
        return not first.can_split and bool(re.search(r"/[\w.+-]+\Z", first.text))

    @property
    def wants_help(self) -> bool:
        options = [arg for arg in self.args if arg.startswith("-")]
        return options[:1] == ["--help"] or self.args in (["--version"], ["-V"])

    def parse(self, valued: str = "", in_order: bool = False) -> Arguments:
        """Parse as getopt does. `valued` options take a value. With `in_order`, an operand ends options."""
        found, rest, flags = Arguments([], []), iter(self.words[1:]), valued.split()
        for word in rest:
            if word.text == "--":
                found.operands.extend(rest)
            elif word.text.startswith("-"):
                found.options.extend(_parse_options(word, rest, flags))
            else:
                found.operands.extend([word, *rest] if in_order else [word])
        return found

    def __str__(self) -> str:
        program = self.words[0].text.rpartition("/")[2] if self.has_known_name else self.words[0].text
        return " ".join([program, *(word.text for word in self.words[1:] if word is not UNKNOWN_ARGS)])


class Script(NamedTuple):
    text: str
    is_literal: bool = True

    @classmethod
    def of(cls, words: Sequence[Word]) -> "Script":
        return cls(" ".join(word.text for word in words), all(word.is_literal for word in words))


class PathWord(NamedTuple):
    """This word is no argument, but an assignment, a redirection's target or a loop's value."""

    word: Word
    is_written: bool = False


Finding = ProgramCall | Script | PathWord | Risk


def _parse_options(word: Word, rest: Iterator[Word], valued: list[str]) -> Iterator[tuple[str, Word]]:
    flag, equals, value = word.text.partition("=")
    if flag.startswith("--") or flag in valued:
        yield flag, next(rest, UNKNOWN_ARGS) if flag in valued and not equals else word.part(value)
        return
    for end, letter in enumerate(word.text[1:], 2):
        if f"-{letter}" in valued:
            yield f"-{letter}", word.part(word.text[end:]) if word.text[end:] else next(rest, UNKNOWN_ARGS)
            return
        yield f"-{letter}", Word("")
